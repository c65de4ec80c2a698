#include "launcher/spawn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace airlock::launcher {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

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

Result<> keep_only(std::span<const int> descriptors) {
  // By way of higher numbers, as a source may have the number of another's target.
  const int count = static_cast<int>(descriptors.size());
  std::vector<int> parked;
  parked.reserve(descriptors.size());
  for (const int descriptor : descriptors) parked.push_back(::fcntl(descriptor, F_DUPFD, count));
  for (int target = 0; target < count; ++target) {
    if (::dup2(parked[target], target) < 0) return errno_error("place descriptor {}", target);
  }
  if (::close_range(count, ~0U, 0) < 0) return errno_error("close descriptors");
  return {};
}

Result<> set_limit(int resource, uint64_t most) {
  const rlimit limit{.rlim_cur = most, .rlim_max = most};
  if (::setrlimit(resource, &limit) < 0) return errno_error("set resource limit {}", resource);
  return {};
}

Failure execute(const std::vector<std::string>& arguments, const std::vector<std::string>& environment) {
  ::execve(arguments.front().c_str(), pointers_to(arguments).data(), pointers_to(environment).data());
  return errno_error("run {}", arguments.front());
}

}  // namespace airlock::launcher
