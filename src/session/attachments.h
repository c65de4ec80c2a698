// The kinds of Attachment.
#pragma once

#include <functional>
#include <memory>

#include "session/agents.h"
#include "session/attachment.h"
#include "session/tether.h"

namespace airlock::session {

// Calls `on_exit` when it reads the process's exit.
std::unique_ptr<Attachment> attach_to_process(std::shared_ptr<Tether> tether, Agents& agents,
                                              agent::ProcessStream stream, std::function<void()> on_exit);

std::unique_ptr<Attachment> attach_to_failed_start(std::shared_ptr<Tether> tether, Error why);

std::unique_ptr<Attachment> attach_to_watch(std::shared_ptr<Tether> tether, agent::FileWatch watch,
                                            bool resuming);

// `size` has been validated.
agent::TerminalSize terminal_size(PtySize size);

}  // namespace airlock::session
