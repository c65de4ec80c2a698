#include "cli/console.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "base/stream.h"
#include "base/text.h"

namespace airlock::cli {
namespace {

Error::Detail closed_pipe_detail() { return {.key = "reason", .value = "closed_pipe"}; }

// Runs blocking calls in order, for one task at a time. Its thread may be stuck in one when the program ends,
// so it is never joined, and the object never destroyed.
class StreamThread {
 public:
  template <typename T>
  Task<Result<T>> run(std::packaged_task<Result<T>()> job) {
    CO_TRY(start());
    auto outcome = job.get_future();
    {
      const std::scoped_lock lock{mutex_};
      jobs_.emplace_back(std::move(job));
    }
    queued_.notify_one();
    while (outcome.wait_for(0s) != std::future_status::ready) {
      CO_TRY(co_await wait_readable(finished_));
      eventfd_t count = 0;
      ::eventfd_read(finished_.get(), &count);
    }
    co_return outcome.get();
  }

 private:
  Result<> start() {
    if (finished_) return {};
    finished_ = Fd{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!finished_) return errno_error("make an eventfd");
    std::thread{&StreamThread::work, this}.detach();
    return {};
  }

  void work() {
    for (;;) {
      std::unique_lock lock{mutex_};
      queued_.wait(lock, [this] { return !jobs_.empty(); });
      auto job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      ::eventfd_write(finished_.get(), 1);
    }
  }

  std::mutex mutex_;
  std::deque<std::move_only_function<void()>> jobs_;
  std::condition_variable queued_;
  Fd finished_;
};

// Whoever started this program may have left the descriptor non-blocking.
bool worth_retrying(int fd, short event) {
  pollfd wanted{.fd = fd, .events = event};
  return errno == EINTR || (errno == EAGAIN && (::poll(&wanted, 1, -1) >= 0 || errno == EINTR));
}

Result<std::string> read_blocking(size_t most) {
  std::string bytes(most, '\0');
  for (;;) {
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count >= 0) return std::move(bytes.erase(static_cast<size_t>(count)));
    if (!worth_retrying(STDIN_FILENO, POLLIN)) return errno_error("read standard input");
  }
}

Result<> write_blocking(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno == EPIPE) {
      return Failure{Error{.message = "the output was closed", .details = {closed_pipe_detail()}}};
    } else if (!worth_retrying(fd, POLLOUT)) {
      return errno_error("write standard {}", fd == STDOUT_FILENO ? "output" : "error");
    }
  }
  return {};
}

Task<Result<>> write_to(int fd, std::string bytes) {
  static auto* const writer = new StreamThread;
  static auto* const turn = new Mutex;
  const auto lock = co_await turn->lock();
  co_return co_await writer->run(
      std::packaged_task{[fd, bytes = std::move(bytes)] { return write_blocking(fd, bytes); }});
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || trim(value).empty()) return std::nullopt;
  return std::string{trim(value)};
}

Task<Result<std::string>> read_input(size_t most) {
  static auto* const reader = new StreamThread;
  return reader->run(std::packaged_task{[most] { return read_blocking(most); }});
}

Task<Result<std::string>> read_all_input(size_t limit) {
  std::string all;
  while (all.size() <= limit) {
    CO_TRY(const std::string piece, co_await read_input(64 * kKiB));
    if (piece.empty()) co_return all;
    all += piece;
  }
  co_return fail(Code::kTooLarge, "standard input has more than {} bytes", limit);
}

Task<Result<>> write_output(std::string bytes) { return write_to(STDOUT_FILENO, std::move(bytes)); }
Task<Result<>> write_errors(std::string bytes) { return write_to(STDERR_FILENO, std::move(bytes)); }

Task<Result<int>> print(std::string text) {
  CO_TRY(co_await write_output(std::move(text)));
  co_return 0;
}

bool is_closed_pipe(const Error& error) {
  return std::ranges::count(error.details, closed_pipe_detail()) > 0;
}

void complain(std::string_view message) {
  std::ignore = write_blocking(STDERR_FILENO, fmt::format("airlock: {}\n", printable(message)));
}

void print_progress(std::string_view line) { fmt::print(stderr, "{}\n", printable(line)); }

TerminalSize terminal_size() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0) {
      return {.cols = size.ws_col, .rows = size.ws_row};
    }
  }
  return {};
}

TerminalMode::TerminalMode(Kind kind) {
  termios mode{};
  if (::tcgetattr(STDIN_FILENO, &mode) < 0) return;
  usual_ = mode;
  mode.c_lflag &= ~tcflag_t{ECHO};
  if (kind == Kind::kRaw) ::cfmakeraw(&mode);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

TerminalMode::~TerminalMode() {
  if (usual_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*usual_);
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

Interrupts::Interrupts(const Executor& executor, Clock& clock, Duration moment)
    : clock_{clock}, moment_{moment}, signals_{executor, {SIGINT, SIGTERM, SIGQUIT}}, listeners_{executor} {
  listeners_.spawn(note(signals_));
  if (!is_ignored(SIGHUP)) listeners_.spawn(note(hang_up_.emplace(executor, std::initializer_list{SIGHUP})));
}

Task<> Interrupts::note(Signals& signals) {
  for (;;) {
    const int number = co_await signals.next();
    co_await unwind_if_cancelled();  // This object may be gone.
    if (first_ == 0) first_ = number;
    arrived_.notify_all();
  }
}

Task<Result<int>> Interrupts::wait() {
  while (first_ == 0) co_await arrived_.wait();
  co_return 128 + first_;
}

Task<Result<int>> Interrupts::wait_and_allow_a_moment() {
  const auto status = co_await wait();
  co_await race(arrived_.wait(), clock_.sleep(moment_));
  co_return status;
}

}  // namespace airlock::cli
