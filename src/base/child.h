// Child processes: started by argument list, never through a shell, and held by pidfd.
//
// Every call blocks, makes no thread, and is safe on a worker.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace airlock {

// The program begins with default signal dispositions, no signal blocked, and no descriptor but its three.
struct Command {
  static constexpr int kNull = -1;  // /dev/null.

  std::vector<std::string> argv;                   // argv[0] goes through find_program.
  std::map<std::string, std::string> environment;  // Added to this process's own, and preferred.

  // Borrowed for the start. STDIN_FILENO and its kin share this process's.
  int input = kNull;
  int output = kNull;
  int errors = kNull;

  // Sent to the child when the thread that started it ends; 0 for none. A set-uid program forgets it.
  int parent_death_signal = 9;

  // Runs it as process 1 of new PID and mount namespaces, so that nothing that it starts or mounts can
  // outlive it. Of the signals that it does not handle, only SIGKILL then reaches it. Needs root.
  bool contained = false;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  // Not 0 if one ended it.

  bool ok() const { return code == 0 && signal == 0; }
  std::string text() const;  // "exited with status 1", "was killed by signal 9".
  bool operator==(const ExitStatus&) const = default;
};

// Dropping a child that has not been waited for kills it and waits.
class Child {
 public:
  // Returns once the program is running. kNotFound if there is no such program.
  static Result<Child> start(const Command& command);

  Child(Child&&) = default;
  Child& operator=(Child&&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  const Fd& pidfd() const { return pidfd_; }  // Readable once the child has ended.

  // Does nothing if the child has ended.
  Result<> signal(int number) const;

  // After `limit` gives kTimeout, and the child runs on. Once it has ended, gives the same answer again.
  Result<ExitStatus> wait(std::optional<Duration> limit = std::nullopt);

 private:
  Child(pid_t pid, Fd pidfd) : pid_{pid}, pidfd_{std::move(pidfd)} {}

  pid_t pid_;
  Fd pidfd_;
  std::optional<ExitStatus> status_;
};

struct CaptureOptions {
  Duration limit = 60s;
  size_t keep_bytes = kMiB;  // Of each stream, counted from its end.

  // If set, is called about once a second with what has been kept of standard error.
  std::function<void(std::string_view errors)> on_tick;
};

struct Captured {
  ExitStatus status;
  std::string output;
  std::string errors;
};

// Runs `command` to its end, and collects each of `output` and `errors` that it leaves as kNull. A status
// other than 0 is not an error here. Past the limit the child is killed, and the error is kTimeout.
Result<Captured> run_and_capture(Command command, const CaptureOptions& options = {});

// Looks in the absolute folders of PATH, then in /usr/sbin and /sbin. A name with a slash is only checked.
std::optional<Path> find_program(std::string_view name);

}  // namespace airlock
