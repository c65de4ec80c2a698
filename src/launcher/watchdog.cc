#include "launcher/watchdog.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/packet.h"
#include "base/sealed_file.h"
#include "launcher/fence.h"
#include "launcher/leases.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"
#include "launcher/spawn.h"
#include "launcher/watchdog_program.h"
#include "watchdog/protocol.h"

namespace airlock::launcher {
namespace {

constexpr int kStartWaitMs = 30'000;
constexpr int kProgramFd = watchdog::kDescriptorCount;

// Without this, v2 may refuse to start a process outside the container's part of the hierarchy.
Result<> enter_hosts_cgroup_namespace() {
  TRY(const Fd space, open_file("/proc/1/ns/cgroup", O_RDONLY));
  if (::setns(space.get(), CLONE_NEWCGROUP) < 0) return errno_error("enter the host's cgroup namespace");
  return {};
}

// Never later than it really is.
Duration end_of_lease(const Process& watchdog) {
  const Fd timer{static_cast<int>(::syscall(SYS_pidfd_getfd, watchdog.pidfd.get(), watchdog::kTimerFd, 0))};
  const Duration before = Lease::now();
  return before + watchdog::time_left(timer.get());
}

// By watchdog::Descriptor, and then the program.
Result<std::vector<Fd>> open_descriptors(const Fence& fence, Fd server, Duration end) {
  std::vector<Fd> files(kProgramFd + 1);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    TRY(files[standard], open_file("/dev/null", O_RDWR));
  }
  files[watchdog::kServerFd] = std::move(server);
  files[watchdog::kTimerFd].reset(::timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC));
  TRY(watchdog::set_end(files[watchdog::kTimerFd].get(), end));
  TRY(files[watchdog::kFreezeFd], open_file(fence.jails() / "cgroup.freeze", O_WRONLY));
  TRY(files[watchdog::kKillFd], open_file(fence.jails() / "cgroup.kill", O_WRONLY));
  TRY(files[watchdog::kEventsFd], open_file(fence.jails() / "cgroup.events", O_RDONLY));
  TRY(files[watchdog::kTopFd], open_file(fence.home().parent_path(), O_PATH | O_DIRECTORY));
  TRY(files[watchdog::kLockFd], open_file(leases_directory(), O_RDONLY | O_DIRECTORY));
  TRY(files[kProgramFd], make_sealed_file("airlock-watchdog", watchdog_program(), 0500));
  return files;
}

// Returns only on failure.
Result<> confine_and_exec(const Cgroup& cgroup, const std::string& home) {
  TRY(cgroup.join());
  // Each helps on a host that is short of memory or CPU, and either may be refused.
  std::ignore = write_setting("/proc/self/oom_score_adj", "-1000");
  ::setpriority(PRIO_PROCESS, 0, PRIO_MIN);
  if (::setsid() < 0) return errno_error("leave the terminal");
  if (::unshare(CLONE_NEWNET) < 0) return errno_error("make a network namespace");
  TRY(const Path root, mount_scratch());
  TRY(enter_root(root));
  TRY(limit_privileges(1U << CAP_DAC_OVERRIDE));  // The top of the hierarchy has the mode 0555.
  if (::fcntl(kProgramFd, F_SETFD, FD_CLOEXEC) < 0) return errno_error("hide the program");
  const std::array<const char*, 3> arguments{"airlock-watchdog", home.c_str(), nullptr};
  const std::array<const char*, 1> environment{nullptr};
  ::syscall(SYS_execveat, kProgramFd, "", arguments.data(), environment.data(), AT_EMPTY_PATH);
  return errno_error("run the program");
}

// In a child of the server's, which it leaves to end at once: the watchdog is nobody's to wait for.
Result<> detach(const Cgroup& cgroup, const std::string& home) {
  Fd pidfd;
  TRY(const pid_t pid, fork_into(cgroup, pidfd));
  return pid > 0 ? Result<>{} : confine_and_exec(cgroup, home);
}

Result<Fd> start(const Fence& fence, CgroupParents parents, Duration end) {
  // On v1 it lies right above the jails, so that whatever removes its cgroup has to kill them too.
  if (!parents.unified()) {
    for (const Path& directory : parents.limiting()) TRY(make_directory(directory, 0755));
  }
  parents.fenced = fence.watchdog();
  TRY(auto ends, make_socket_pair(SOCK_SEQPACKET));
  TRY(const std::vector<Fd> files, open_descriptors(fence, std::move(ends.second), end));
  const pid_t child = ::fork();
  if (child < 0) return errno_error("start the watchdog");
  if (child > 0) {
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    return std::move(ends.first);
  }
  std::vector<int> numbers(files.size());
  std::ranges::transform(files, numbers.begin(), &Fd::get);
  if (!keep_only(numbers)) ::_exit(kConfinementFailed);
  const auto outcome = detach(Cgroup{std::move(parents)}, fence.home().filename());
  if (!outcome)
    std::ignore = send_packet(Fd{watchdog::kServerFd}, "start the watchdog: " + outcome.error().message);
  ::_exit(outcome ? 0 : kConfinementFailed);
}

// Returns once it has frozen or thawed the jails, as its lease says.
Result<> confirm(const Fd& socket) {
  std::ignore = send_packet(socket, encode(watchdog::Order{}));  // If it has ended, it may have said why.
  pollfd answered{.fd = socket.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&answered, 1, kStartWaitMs));
  const auto packet = receive_packet(socket);
  if (!packet) return fail(Code::kUnavailable, "the lease's watchdog did not start");
  if (!decode<watchdog::Answer>(packet->bytes)) return fail(Code::kUnavailable, "{}", packet->bytes);
  return {};
}

}  // namespace

Result<std::shared_ptr<Lease>> watch_over(Settings& settings) {
  if (settings.uses_host_cgroups) TRY(enter_hosts_cgroup_namespace());
  TRY(const Fence fence, Fence::of(settings.holder));
  TRY(CgroupParents parents, fence.parents(settings.uses_host_cgroups));
  TRY(const Fd held, lock_leases(leases_directory()));
  TRY(fence.create());

  const std::vector<Process> earlier = members_of(fence.watchdog());
  Duration end = earlier.empty() ? Duration{} : Duration::max();
  for (const Process& each : earlier) end = std::min(end, end_of_lease(each));
  TRY(Fd socket, start(fence, std::move(parents), end));
  TRY(confirm(socket));
  for (const Process& each : earlier) each.end();
  TRY(confirm(socket));  // It has the last word.
  settings.is_watched = true;
  return std::make_shared<Lease>(std::move(socket), end);
}

Result<size_t> halt(const std::string& holder) {
  const auto fence = Fence::of(holder);  // Where this fails, no node can have run.
  TRY(CgroupParents parents, CgroupParents::find());
  Leases leases{leases_directory(), holder, parents};
  TRY(const auto kept, leases.release_all_but_kept());
  for (const Leases::Kept& each : kept) TRY(leases.release(each.lease.uid));
  TRY(const Fd held, lock_leases(leases_directory()));
  if (fence) TRY(fence->remove());
  parents.remove_if_unused();
  return kept.size();
}

Result<> stop_watching(const std::string& holder) {
  // That line appears when v2 is first mounted, and a host that has done without is left so.
  if (!read_file("/proc/self/cgroup").value_or("").contains("0::/")) return {};
  if (const auto fence = Fence::of(holder); fence && file_exists(fence->home())) TRY(halt(holder));
  return {};
}

}  // namespace airlock::launcher
