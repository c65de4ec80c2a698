// Processes in a guest, as values, and the stream of one's output.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/task.h"
#include "base/units.h"

namespace airlock::agent {

class Connection;

struct TerminalSize {
  uint16_t columns = 80;
  uint16_t rows = 24;
};

struct ProcessSpec {
  std::string id;                          // The host's name for it: 1 to 128 bytes.
  std::vector<std::string> argv;           // The first is looked up in the process's own PATH.
  std::string user;                        // A name or a uid. Empty is `user`.
  std::string cwd;                         // Empty is the user's home, where a relative path starts.
  std::map<std::string, std::string> env;  // Over the guest's defaults.
  std::string tag;                         // At most 256 bytes.
  bool open_input = false;                 // A pipe instead of /dev/null. A terminal always takes input.
  std::optional<TerminalSize> terminal;
  std::optional<Duration> timeout;  // Then the process and all its descendants are killed.
};

// A pid or a tag selects the newest running process that has it, or else the one that finished last.
struct ById {
  std::string id;
};
struct ByPid {
  uint32_t pid = 0;
};
struct ByTag {
  std::string tag;
};
using ProcessSelector = std::variant<ById, ByPid, ByTag>;

enum class Attempt { kFirst, kRetry };

enum class SignalScope { kProcess, kTree };

struct Exit {
  enum class Status { kExited, kSignaled, kTimedOut };

  Status status = Status::kExited;
  int code = 0;    // 0 to 255. After a signal, 128 plus its number, as in a shell.
  int signal = 0;  // Zero if no signal ended it.
  Time ended_at;
};

struct ProcessInfo {
  ProcessSpec spec;  // With the user and the directory filled in.
  uint32_t pid = 0;
  std::optional<Exit> exit;
};

// A position counts the bytes of both output streams together, and is the cursor to come back with. Those in
// events rise, and stay below kPositionLimit.
inline constexpr uint64_t kPositionLimit = uint64_t{1} << 52;
inline constexpr uint64_t kFromNow = std::numeric_limits<uint64_t>::max();

struct Output {
  enum class Source { kStdout, kStderr, kTerminal };

  Source source = Source::kStdout;
  uint64_t seq = 0;       // One counter for all sources, from 1.
  uint64_t position = 0;  // Just after `data`.
  std::string data;       // Raw bytes: 1 to 64 KiB of them.
};

// The guest no longer had the output between the last position and this one.
struct Gap {
  uint64_t position = 0;
};

using ProcessEvent = std::variant<Output, Gap, Exit>;

// Dropping it detaches, and the process goes on. The fastest reader of a process sets its pace.
class ProcessStream {
 public:
  ProcessStream(std::unique_ptr<Connection> connection, uint32_t pid, uint64_t position);
  ProcessStream(ProcessStream&&) noexcept;
  ProcessStream& operator=(ProcessStream&&) noexcept;
  ~ProcessStream();

  uint32_t pid() const { return pid_; }

  // Just after the last event. At first it is the position asked for, or the output's end if that is less.
  uint64_t position() const { return position_; }

  // Waits for as long as the process is silent, and loses nothing if it is cancelled. Exit is the last event.
  Task<Result<ProcessEvent>> next();

 private:
  std::unique_ptr<Connection> connection_;
  uint32_t pid_;
  uint64_t position_;
  uint64_t seq_ = 0;
};

}  // namespace airlock::agent
