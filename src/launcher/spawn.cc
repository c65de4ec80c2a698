#include "launcher/spawn.h"

#include <linux/sched.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "launcher/program.h"

namespace airlock::launcher {

Result<pid_t> fork_into(const Cgroup& cgroup, Fd& pidfd) {
  TRY(const Fd directory, cgroup.open_for_clone());
  int raw = -1;
  clone_args arguments{.flags = CLONE_PIDFD | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                                (directory ? CLONE_INTO_CGROUP : 0),
                       .pidfd = reinterpret_cast<uintptr_t>(&raw),
                       .exit_signal = SIGCHLD,
                       .cgroup = directory ? static_cast<uint64_t>(directory.get()) : 0};
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid < 0) return errno_error("start the jail's process");
  if (pid > 0) pidfd.reset(raw);
  return pid;
}

Result<> settle_into(const Cgroup& cgroup) {
  constexpr std::string_view kHostname = "jail";
  TRY(cgroup.join());
  if (::unshare(CLONE_NEWCGROUP) < 0) return errno_error("make a cgroup namespace");
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  ::umask(022);
  if (::setsid() < 0) return errno_error("leave the terminal");
  if (::sethostname(kHostname.data(), kHostname.size()) < 0) return errno_error("set the host name");
  return set_limit(RLIMIT_CORE, 0);  // A core would hold the guest's memory, or its secrets.
}

}  // namespace airlock::launcher
