#include "launcher/qemu_filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <memory>

#include "base/files.h"
#include "base/text.h"

namespace airlock::launcher {
namespace {

constexpr std::string_view kAllowed =
    // Starting and ending.
    "execve arch_prctl set_tid_address set_robust_list rseq prlimit64 prctl seccomp exit exit_group "
    // Memory.
    "brk mmap mprotect mremap munmap madvise membarrier "
    // Threads, signals and time.
    "futex gettid getpid tgkill sched_yield sched_getaffinity rt_sigaction rt_sigprocmask rt_sigreturn "
    "rt_sigtimedwait rt_sigpending sigaltstack signalfd4 restart_syscall clock_gettime clock_getres "
    "clock_nanosleep nanosleep gettimeofday time "
    // Descriptors that it was given, and its root's files. Not fallocate, which ignores the limit on size.
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek fdatasync fsync "
    "fadvise64 ftruncate ioctl fcntl dup dup2 dup3 close access faccessat2 fstat newfstatat statx "
    "fstatfs statfs readlink getcwd getdents64 "
    // Its control socket.
    "listen accept4 sendmsg recvmsg getsockname getpeername getsockopt setsockopt shutdown "
    // Its event loop.
    "poll ppoll eventfd2 pipe2 epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    // Facts.
    "getrandom getuid geteuid getgid getegid uname sysinfo";

}  // namespace

Result<std::string> compile_qemu_filter() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter{seccomp_init(SCMP_ACT_ERRNO(ENOSYS)),
                                                                 &seccomp_release};
  const auto add = [&](uint32_t action, std::string_view name, std::span<const scmp_arg_cmp> when = {}) {
    const int number = seccomp_syscall_resolve_name(std::string{name}.c_str());
    const int status = seccomp_rule_add_array(filter.get(), action, number, when.size(), when.data());
    return status == 0 ? Result<>{} : system_failure(-status, fmt::format("add a seccomp rule for {}", name));
  };
  for (const std::string_view name : split(kAllowed, ' ')) TRY(add(SCMP_ACT_ALLOW, name));

  // Threads only. clone3 hides its flags from a filter, so it fails, and the C library falls back to this.
  constexpr scmp_datum_t kKinds = CLONE_THREAD | CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                  CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  const scmp_arg_cmp a_thread{.arg = 0, .op = SCMP_CMP_MASKED_EQ, .datum_a = kKinds, .datum_b = CLONE_THREAD};
  TRY(add(SCMP_ACT_ALLOW, "clone", {&a_thread, 1}));

  // QEMU before 8.2 insists on opening its memory file for writing, even to map it privately, and a base
  // that one VMM could write would poison every other sandbox. That open is the only one whose flags are a
  // bare O_RDWR. So the filter makes it return 0 without running, and descriptor 0 is the memory file with
  // the access that the server chose. The kernel, not QEMU's good will, then keeps a base read-only.
  const scmp_arg_cmp the_memory_file{.arg = 2, .op = SCMP_CMP_EQ, .datum_a = O_RDWR};
  const scmp_arg_cmp another_file{.arg = 2, .op = SCMP_CMP_NE, .datum_a = O_RDWR};
  TRY(add(SCMP_ACT_ERRNO(0), "openat", {&the_memory_file, 1}));
  TRY(add(SCMP_ACT_ALLOW, "openat", {&another_file, 1}));

  const Fd program{::memfd_create("filter", MFD_CLOEXEC)};
  if (!program) return errno_error("make room for the seccomp filter");
  if (const int status = seccomp_export_bpf(filter.get(), program.get()); status != 0) {
    return system_failure(-status, "compile the seccomp filter");
  }
  return read_file(fmt::format("/proc/self/fd/{}", program.get()));
}

Result<> load_filter(std::string program) {
  const sock_fprog filter{.len = static_cast<unsigned short>(program.size() / sizeof(sock_filter)),
                          .filter = reinterpret_cast<sock_filter*>(program.data())};
  if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
    return errno_error("load the seccomp filter");
  return {};
}

}  // namespace airlock::launcher
