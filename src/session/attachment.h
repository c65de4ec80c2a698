// One reader's hold on a session.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "agent/files.h"
#include "agent/process.h"
#include "model/command.h"

namespace airlock::session {

struct Started {
  uint32_t pid = 0;
};

// The process could not be started. `why` is the agent's error; a later attach gets its message and details.
struct NotStarted {
  Error why;
};

struct FileChanged {
  uint64_t seq = 0;                                                 // From 1, on each attach.
  std::string path;                                                 // The guest's claim.
  agent::FileEvent::Kind kind = agent::FileEvent::Kind::kModified;  // Never kOverflowed: that is a Gap.
};

// The sandbox has left the VM of this generation. Reconnected follows once it runs again, however much later.
struct Reconnecting {
  uint64_t generation = 0;
};
struct Reconnected {
  uint64_t generation = 0;
};

// The process has been rolled back. Its output goes on from `position`, and may not follow from what came
// before.
struct Rewound {
  uint64_t position = 0;
};

// A port's service will send no more, but may still read.
struct OutputEnded {};

// Both directions of a connection to a port have ended.
struct Disconnected {};

// A process gives NotStarted alone; or Started, any number of Output and Gap, and Exit. A file watch gives
// FileChanged and Gap (whose position means nothing), without end. Either may be interrupted by the last
// three. A port gives any number of Output, OutputEnded and Disconnected, and outlasts no pause or suspend.
using Event = std::variant<Started, NotStarted, agent::Output, agent::Gap, agent::Exit, FileChanged,
                           OutputEnded, Disconnected, Reconnecting, Reconnected, Rewound>;

// Dropping it detaches, and the process goes on. No call may be under way then.
//
// It lasts through a pause or a suspend, and reading wakes nothing. Once the session is revoked or the
// sandbox has stopped, every call fails, those that wait included: with kConflict and the detail `reason`
// (session_ended, or sandbox_not_running).
class Attachment {
 public:
  virtual ~Attachment() = default;

  // Of the sandbox.
  virtual uint64_t generation() const = 0;

  // Waits for as long as nothing happens, and loses nothing if it is cancelled. An error, NotStarted, Exit
  // and Disconnected each end the stream.
  virtual Task<Result<Event>> next() = 0;

  // These may run beside next() and beside each other, and their errors do not end the stream. A file watch
  // refuses them with kUnsupported. Input waits for as long as the process does not read, and keeps its order
  // with close_input; it holds up neither resize nor signal.
  virtual Task<Result<>> write_input(std::string data) = 0;
  virtual Task<Result<>> close_input() = 0;
  virtual Task<Result<>> resize(PtySize size) = 0;
  virtual Task<Result<>> signal(int64_t number) = 0;  // As Agents::signal.
};

}  // namespace airlock::session
