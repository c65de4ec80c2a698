// This process's environment, standard streams, terminal and signals.
#pragma once

#include <termios.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/loop.h"

namespace airlock::cli {

// An environment variable, trimmed. One that is blank counts as unset.
std::optional<std::string> variable(const char* name);

// The standard descriptors are shared with the shell, so they must stay blocking. These calls wait on one
// thread for input and one for output, which cancellation leaves behind: a full pipe never keeps a sandbox
// from being deleted. Writes take turns; one read may be under way at a time.
Task<Result<std::string>> read_input(size_t most);       // Empty at the end.
Task<Result<std::string>> read_all_input(size_t limit);  // kTooLarge past it.
Task<Result<>> write_output(std::string bytes);
Task<Result<>> write_errors(std::string bytes);

// To standard output. Gives the exit status of success.
Task<Result<int>> print(std::string text);

// Whether a write failed because its reader has gone, as in `airlock ls | head -1`. That deserves no message.
bool is_closed_pipe(const Error& error);

// Prints "airlock: MESSAGE" on standard error, always as one line.
void complain(std::string_view message);

// Likewise, without the prefix.
void print_progress(std::string_view line);

struct TerminalSize {
  uint16_t cols = 80;
  uint16_t rows = 24;
};
TerminalSize terminal_size();

// Keeps standard input's terminal in another mode for as long as it lives.
class TerminalMode {
 public:
  enum class Kind { kRaw, kWithoutEcho };

  explicit TerminalMode(Kind kind);
  TerminalMode(const TerminalMode&) = delete;
  TerminalMode& operator=(const TerminalMode&) = delete;
  ~TerminalMode();

 private:
  std::optional<termios> usual_;
};

// As SIGHUP is under nohup. Such a signal should stay ignored.
bool is_ignored(int signal);

// While it lives, the signals that would end this process are only noted, so that it can clean up first.
class Interrupts {
 public:
  Interrupts(const Executor& executor, Clock& clock, Duration moment = 5s);

  // Waits until one has come, and gives the status that a shell reports for it: 128 plus its number.
  Task<Result<int>> wait();
  int first() const { return first_; }  // Or 0.

  // Likewise, but then allows `moment` more, or until another comes.
  Task<Result<int>> wait_and_allow_a_moment();

 private:
  Task<> note(Signals& signals);

  Clock& clock_;
  Duration moment_;
  Signals signals_;
  std::optional<Signals> hang_up_;
  int first_ = 0;
  Notifier arrived_;
  TaskGroup listeners_;
};

// What `task` gives, or nothing if `interruption` ends first.
template <typename T>
Task<std::optional<T>> unless(Task<Result<int>> interruption, Task<T> task) {
  std::optional<T> outcome;
  std::optional<Result<int>> ignored;
  co_await race(store_in(outcome, std::move(task)), store_in(ignored, std::move(interruption)));
  co_return outcome;
}

}  // namespace airlock::cli
