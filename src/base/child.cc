#include "base/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "base/text.h"

namespace airlock {
namespace {

using Steady = std::chrono::steady_clock;

// All that the child needs, made beforehand: another thread may hold the allocator's lock at the fork.
struct Launch {
  const char* program;
  std::vector<char*> argv;
  std::vector<char*> environment;
  std::array<int, 3> stdio;
  int parent_death_signal;
  bool contained;
};

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!additions.contains(std::string{text.substr(0, text.find('='))})) entries.emplace_back(text);
  }
  for (const auto& [name, value] : additions) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

// In the child. Returns only if it fails, with errno set.
void become(const Launch& launch, int report) {
  if (::prctl(PR_SET_PDEATHSIG, launch.parent_death_signal) < 0) return;
  // The parent may have died before that. getppid() cannot tell in a new PID namespace; its pipe can.
  pollfd parent{.fd = report};
  if (::poll(&parent, 1, 0) != 0) return;

  if (launch.contained) {
    if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) < 0) return;
    if (::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) < 0) return;
  }

  // By way of copies, because one of the three may be another's destination.
  std::array<int, 3> copies{};
  for (int i = 0; i < 3; ++i) {
    copies[i] = ::fcntl(launch.stdio[i], F_DUPFD_CLOEXEC, 3);
    if (copies[i] < 0) return;
  }
  for (int i = 0; i < 3; ++i) {
    if (::dup2(copies[i], i) < 0) return;
  }
  if (::close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC) < 0) return;

  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execve(launch.program, launch.argv.data(), launch.environment.data());
}

// Like fork(), but with a pidfd from birth. No handler of ours can run in the child.
pid_t fork_with_pidfd(int namespaces, int& pidfd) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto pid = static_cast<pid_t>(
      ::syscall(SYS_clone, CLONE_PIDFD | SIGCHLD | namespaces, nullptr, &pidfd, nullptr, 0));
  if (pid != 0) ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

// Gives how many are ready: 0 once `deadline` has come.
Result<int> poll_until(std::span<pollfd> fds, Steady::time_point deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Steady::now()).count();
    const int ready = ::poll(fds.data(), fds.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
    if (ready >= 0) return ready;
    if (errno != EINTR) return errno_error("wait for a child process");
  }
}

// The end of one stream of a child's.
class Collector {
 public:
  // Takes over `target` unless the caller chose where it goes.
  static Result<Collector> attach(int& target, size_t keep_bytes) {
    Collector collector;
    collector.keep_bytes_ = keep_bytes;
    if (target != Command::kNull) return collector;
    TRY(collector.pipe_, make_pipe());
    if (::fcntl(collector.fd(), F_SETFL, O_NONBLOCK) < 0) return errno_error("set up a pipe");
    target = collector.pipe_.write.get();
    return collector;
  }

  int fd() const { return pipe_.read.get(); }
  const std::string& text() const { return text_; }

  // Takes what the pipe holds now. Our own write end stays open, so there is never an end to report.
  void collect() {
    if (!pipe_.read) return;
    std::string buffer(std::max(::fcntl(fd(), F_GETPIPE_SZ), PIPE_BUF), '\0');
    text_.append(buffer, 0, read_some(pipe_.read, buffer).value_or(0));
    if (text_.size() > keep_bytes_) text_.erase(0, text_.size() - keep_bytes_);
  }

 private:
  Pipe pipe_;
  size_t keep_bytes_ = 0;
  std::string text_;
};

bool is_program(const Path& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && ::access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::string ExitStatus::text() const {
  return signal != 0 ? fmt::format("was killed by signal {}", signal)
                     : fmt::format("exited with status {}", code);
}

Result<Child> Child::start(const Command& command) {
  if (command.argv.empty()) return fail(Code::kInvalid, "a command needs a program");
  const std::string& name = command.argv.front();
  if (std::ranges::any_of(command.argv, [](const std::string& word) { return word.contains('\0'); })) {
    return fail(Code::kInvalid, "an argument of {} holds a NUL", printable(name));
  }
  const std::optional<Path> program = find_program(name);
  if (!program) return fail(Code::kNotFound, "there is no program {}", printable(name));

  TRY(const Fd null, open_file("/dev/null", O_RDWR));
  const auto or_null = [&](int fd) { return fd == Command::kNull ? null.get() : fd; };
  const std::vector<std::string> environment = environment_with(command.environment);
  const Launch launch{.program = program->c_str(),
                      .argv = pointers_to(command.argv),
                      .environment = pointers_to(environment),
                      .stdio = {or_null(command.input), or_null(command.output), or_null(command.errors)},
                      .parent_death_signal = command.parent_death_signal,
                      .contained = command.contained};

  TRY(Pipe report, make_pipe());  // Carries errno, or closes on exec.
  int pidfd = -1;
  const pid_t pid = fork_with_pidfd(command.contained ? CLONE_NEWPID | CLONE_NEWNS : 0, pidfd);
  if (pid < 0) return errno_error("start {}", name);
  if (pid == 0) {
    report.read.reset();
    const int out = ::fcntl(report.write.get(), F_DUPFD_CLOEXEC, 3);
    become(launch, out);
    const int number = errno;
    std::ignore = ::write(out, &number, sizeof number);
    ::_exit(127);
  }

  Child child{pid, Fd{pidfd}};
  report.write.reset();
  int number = 0;
  TRY(const size_t count, read_some(report.read, {reinterpret_cast<char*>(&number), sizeof number}));
  if (count != 0) return system_failure(number, "start " + name);
  return child;
}

Child::~Child() {
  if (pidfd_ && !status_ && signal(SIGKILL)) std::ignore = wait();
}

Result<> Child::signal(int number) const {
  if (::syscall(SYS_pidfd_send_signal, pidfd_.get(), number, nullptr, 0) < 0 && errno != ESRCH) {
    return errno_error("signal process {}", pid_);
  }
  return {};
}

Result<ExitStatus> Child::wait(std::optional<Duration> limit) {
  if (status_) return *status_;
  if (limit) {
    std::array ended{pollfd{.fd = pidfd_.get(), .events = POLLIN}};
    TRY(const int ready, poll_until(ended, Steady::now() + *limit));
    if (ready == 0) return fail(Code::kTimeout, "process {} is still running", pid_);
  }
  siginfo_t info{};
  if (TEMP_FAILURE_RETRY(::waitid(P_PIDFD, pidfd_.get(), &info, WEXITED)) < 0) {
    return errno_error("wait for process {}", pid_);
  }
  status_ =
      info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status} : ExitStatus{.signal = info.si_status};
  return *status_;
}

Result<Captured> run_and_capture(Command command, const CaptureOptions& options) {
  TRY(Collector output, Collector::attach(command.output, options.keep_bytes));
  TRY(Collector errors, Collector::attach(command.errors, options.keep_bytes));
  TRY(Child child, Child::start(command));

  const Steady::time_point deadline = Steady::now() + options.limit;
  Steady::time_point tick = options.on_tick ? Steady::now() + 1s : deadline;
  while (true) {
    std::array fds{pollfd{.fd = child.pidfd().get(), .events = POLLIN},
                   pollfd{.fd = output.fd(), .events = POLLIN}, pollfd{.fd = errors.fd(), .events = POLLIN}};
    TRY(poll_until(fds, std::min(tick, deadline)));
    output.collect();
    errors.collect();
    // The child's end decides, not the pipes': a descendant may hold those for ever.
    if (fds[0].revents != 0) break;
    const Steady::time_point now = Steady::now();
    if (now >= deadline) {
      return fail(Code::kTimeout, "{} did not end within {:g} s", command.argv.front(),
                  std::chrono::duration<double>{options.limit}.count());
    }
    if (now >= tick) {
      options.on_tick(errors.text());
      tick = now + 1s;
    }
  }
  TRY(const ExitStatus status, child.wait());
  return Captured{.status = status, .output = output.text(), .errors = errors.text()};
}

std::optional<Path> find_program(std::string_view name) {
  if (name.contains('/')) return is_program(name) ? std::optional<Path>{name} : std::nullopt;
  const char* const path = std::getenv("PATH");
  const std::string folders = fmt::format("{}:/usr/sbin:/sbin", path != nullptr ? path : "/usr/bin:/bin");
  for (const Path folder : split(folders, ':')) {
    if (folder.is_absolute() && is_program(folder / name)) return folder / name;
  }
  return std::nullopt;
}

}  // namespace airlock
