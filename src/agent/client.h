// The host's client of airlock-guest. Every reply is treated as hostile: what comes out of here is bounded,
// and all of it but file content and process output is valid UTF-8 (which is not yet printable).
//
// Errors
// - What the guest refuses is kInvalid, kTooLarge, kUnsupported, kForbidden, kNotFound, kAlreadyExists,
//   kConflict, kNoSpace, kExhausted or kTimeout. Four refusals are kInvalid with the details `field` and
//   `reason`: user and unknown_user; cwd and bad_directory; command and program_not_found or
//   program_not_executable.
// - A broken connection or a senseless reply is kUnavailable, and silence is kTimeout.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/files.h"
#include "agent/process.h"
#include "base/clock.h"
#include "base/stream.h"

namespace airlock::agent {

// How long the guest has for a call, or for the next piece of a file.
inline constexpr Duration kStepLimit = 60s;

// The same for calls whose work grows with the data: sync, move, remove and commit.
inline constexpr Duration kLongStepLimit = 10min;

struct Hello {
  uint32_t version = 0;
  std::string kernel_release;
};

// The guest's own account. Each number is below 2^52, and no part is larger than its whole.
struct Usage {
  uint64_t busy_ticks = 0;  // Of all CPUs, since the boot.
  uint64_t idle_ticks = 0;
  uint64_t memory_total = 0;  // In bytes, as are the rest.
  uint64_t memory_used = 0;
  uint64_t memory_cached = 0;
  uint64_t disk_total = 0;
  uint64_t disk_used = 0;
};

// What signs the certificates that a sandbox's gateway shows.
struct EgressRoot {
  std::string key_id;  // The same for any two certificates that can stand for each other.
  std::string pem;
};

// One connection, which carries one call at a time. A call that opens a stream hands the connection over to
// it.
class Client {
 public:
  Client(std::unique_ptr<Stream> stream, Clock& clock);
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  // Whether another call can follow: not after a stream was opened, nor after a call that was cancelled or
  // that failed other than by the guest's refusal.
  bool usable() const;

  Task<Result<Hello>> hello();

  // The first call after a restore. Reseeds the kernel's generator with `entropy` (32 to 512 bytes), and
  // drops every other connection. Given a host name, the guest is a new sandbox: it takes the name, and
  // forgets finished processes. Given a root, it trusts that, unless its disk is full or its agent is of
  // version 1.
  Task<Result<>> resume(std::string entropy, std::string hostname, EgressRoot root = {});

  // Sets the guest's clock to this client's.
  Task<Result<>> set_clock();
  Task<Result<>> sync();

  // kUnsupported before version 3.
  Task<Result<Usage>> usage();

  // Starts the process and attaches before its first byte. If the guest knows the id already, this only
  // attaches, at `position`; and a retry of an id that it may have forgotten is kNotFound. So a retry never
  // starts a second process.
  Task<Result<ProcessStream>> start(ProcessSpec spec, uint64_t position = 0,
                                    Attempt attempt = Attempt::kFirst);
  Task<Result<ProcessStream>> attach(ProcessSelector process, uint64_t position);

  // Finished processes are found too, until the guest forgets them.
  Task<Result<ProcessInfo>> get_process(ProcessSelector process);

  // Those that are running, oldest first.
  Task<Result<std::vector<ProcessInfo>>> list_processes();

  // kTree reaches every descendant, even after the process itself has finished, and with SIGKILL returns once
  // all are gone. A signal that finds nobody left succeeds.
  Task<Result<>> signal(ProcessSelector process, int number, SignalScope scope);

  // Like a write to a pipe, waits for as long as the process does not read: the caller cancels it or sets a
  // deadline. kConflict if the input is closed.
  Task<Result<>> write_input(ProcessSelector process, std::string data);

  // May be repeated. kConflict for a terminal.
  Task<Result<>> close_input(ProcessSelector process);

  // kConflict without a terminal.
  Task<Result<>> resize(ProcessSelector process, TerminalSize size);

  Task<Result<FileInfo>> stat(Location location);

  // Depth first and sorted by name; a depth of 1 is the directory's own entries. Follows a link only at
  // `location` itself. kTooLarge past 10,000 entries.
  Task<Result<std::vector<FileInfo>>> list(Location location, uint32_t depth);
  Task<Result<FileInfo>> make_directory(Location location, DirectoryOptions options);
  Task<Result<FileInfo>> move(Location from, std::string to, bool parents);

  // kNotFound if there is nothing there.
  Task<Result<>> remove(Location location, bool recursive);

  // Both follow symbolic links, and refuse all but regular files with kInvalid.
  Task<Result<FileReader>> read_file(Location location, ReadRange range = {});
  Task<Result<FileWriter>> write_file(Location location, WriteOptions options = {});

  // Returns once the watch is in place.
  Task<Result<FileWatch>> watch(Location directory, bool recursive);

 private:
  std::unique_ptr<Connection> connection_;
};

}  // namespace airlock::agent
