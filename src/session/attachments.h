// The kinds of Attachment. Each is given a stream that was opened in the epoch `since`.
#pragma once

#include <functional>
#include <memory>

#include "session/agents.h"
#include "session/attachment.h"
#include "session/ports.h"
#include "session/tether.h"

namespace airlock::session {

// Calls `on_exit` when it reads the process's exit.
std::unique_ptr<Attachment> attach_to_process(std::shared_ptr<Tether> tether, Agents& agents, Epoch since,
                                              agent::ProcessStream stream, std::function<void()> on_exit);

std::unique_ptr<Attachment> attach_to_failed_start(std::shared_ptr<Tether> tether, Error why);

std::unique_ptr<Attachment> attach_to_watch(std::shared_ptr<Tether> tether, Agents& agents, Epoch since,
                                            WatchSpec spec, agent::FileWatch watch, bool resuming);

std::unique_ptr<Attachment> attach_to_port(Visit visit);

// What those streams are opened with.
Task<Result<agent::ProcessStream>> join_process(agent::Client& client, SessionId id, uint64_t position);
Task<Result<agent::FileWatch>> start_watch(agent::Client& client, const WatchSpec& spec);

// `size` has been validated.
agent::TerminalSize terminal_size(PtySize size);

}  // namespace airlock::session
