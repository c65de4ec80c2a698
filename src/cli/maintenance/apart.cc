#include "cli/maintenance/apart.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/defer.h"
#include "base/text.h"
#include "cli/console.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"

namespace airlock::cli::maintenance {
namespace {

Result<> end_with(pid_t parent) {
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) return errno_error("follow the parent process");
  if (::getppid() != parent) return fail(Code::kUnavailable, "the parent process has ended");
  return {};
}

Result<> keep_only(std::vector<int> kept) {
  TRY(const Fd nowhere, open_file("/dev/null", O_RDWR));
  if (::dup2(nowhere.get(), STDIN_FILENO) < 0 || ::dup2(nowhere.get(), STDOUT_FILENO) < 0)
    return errno_error("leave the standard streams");
  kept.push_back(nowhere.get());
  std::ranges::sort(kept);
  unsigned next = STDERR_FILENO + 1;
  for (const unsigned fd : kept) {
    if (fd > next && ::close_range(next, fd - 1, 0) < 0) return errno_error("close descriptors");
    next = fd + 1;
  }
  if (::close_range(next, ~0U, 0) < 0) return errno_error("close descriptors");
  return {};
}

// An exception must not unwind into the caller's frames, whose destructors are the parent's to run.
Result<std::string> work_as_copy(pid_t parent, std::vector<int> kept, const Apart::Work& work) {
  try {
    TRY(end_with(parent));
    TRY(keep_only(std::move(kept)));
    return work();
  } catch (const std::exception& fault) {
    return fail(Code::kInternal, "{}", fault.what());
  }
}

// Those that the caller ignores, as under nohup, stay ignored.
sigset_t awaited_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
    if (!is_ignored(number)) ::sigaddset(&signals, number);
  }
  return signals;
}

Result<> become_the_server() {
  const pid_t parent = ::getppid();
  ::umask(077);
  if (::chdir("/") < 0) return errno_error("leave the working directory");
  TRY(launcher::drop_privileges(launcher::kServerUid));
  TRY(launcher::forbid_typing());
  // A change of user undoes the first, and may leave the process open to others of that user.
  TRY(end_with(parent));
  if (::prctl(PR_SET_DUMPABLE, 0) < 0) return errno_error("keep other processes out");
  return {};
}

}  // namespace

Result<Apart> Apart::start(std::vector<int> kept, const Work& work) {
  Fd answer{::memfd_create("answer", MFD_CLOEXEC)};
  if (!answer) return errno_error("make a file in memory");
  kept.push_back(answer.get());
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0) return errno_error("start a process");
  if (pid > 0) return Apart{pid, std::move(answer)};

  const auto outcome = work_as_copy(parent, std::move(kept), work);
  const auto answered = write_all(answer, outcome ? *outcome : outcome.error().message);
  ::_exit(outcome && answered ? 0 : 1);
}

Apart::~Apart() {
  if (!answer_) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

Result<std::string> Apart::wait() {
  const sigset_t awaited = awaited_signals();
  sigset_t usual;
  ::sigprocmask(SIG_BLOCK, &awaited, &usual);
  const Defer unblock{[&] {
    // A terminal's interrupt reaches both processes, and this one still has to clean up.
    const timespec at_once{};
    while (::sigtimedwait(&awaited, nullptr, &at_once) > 0) {
    }
    ::sigprocmask(SIG_SETMASK, &usual, nullptr);
  }};
  int status = 0;
  int interrupt = 0;
  while (::waitpid(pid_, &status, WNOHANG) == 0) {
    const int number = ::sigwaitinfo(&awaited, nullptr);
    if (number < 0 || number == SIGCHLD) continue;
    interrupt = number;
    ::kill(pid_, SIGKILL);
  }
  const Fd answer = std::move(answer_);
  if (interrupt != 0 || WIFSIGNALED(status))
    return fail(Code::kUnavailable, "ended by signal {}", interrupt != 0 ? interrupt : WTERMSIG(status));
  TRY(std::string text, read_file(fmt::format("/proc/self/fd/{}", answer.get())));
  if (status != 0) return fail(Code::kInternal, "{}", text);
  return text;
}

Result<std::string> run_apart(std::vector<int> kept, const Apart::Work& work) {
  TRY(Apart copy, Apart::start(std::move(kept), work));
  return copy.wait();
}

Result<Path> enter_state(const Path& data_dir) {
  TRY(launcher::keep_mounts_private());
  TRY(Path state, launcher::pin_directory(data_dir / "state", launcher::kServerUid, 0700));
  TRY(become_the_server());
  return state;
}

Result<> enter_alone(const Path& root) {
  if (::chroot(root.c_str()) < 0) return errno_error("enter {}", root.native());
  return become_the_server();
}

}  // namespace airlock::cli::maintenance
