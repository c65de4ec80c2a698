#include "launcher/qemu_filter.h"

#include <fcntl.h>
#include <sched.h>

#include "launcher/filter.h"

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
  Filter filter;
  TRY(filter.allow(kAllowed));

  // Threads only. clone3 hides its flags from a filter, so it fails, and the C library falls back to this.
  constexpr scmp_datum_t kKinds = CLONE_THREAD | CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                  CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  TRY(filter.allow("clone", {Filter::masked(0, kKinds, CLONE_THREAD)}));

  // QEMU before 8.2 insists on opening its memory file for writing, even to map it privately, and a base
  // that one VMM could write would poison every other sandbox. That open is the only one whose flags are a
  // bare O_RDWR. So the filter makes it return 0 without running, and descriptor 0 is the memory file with
  // the access that the server chose. The kernel, not QEMU's good will, then keeps a base read-only.
  TRY(filter.answer(0, "openat", {Filter::equal(2, O_RDWR)}));
  TRY(filter.allow("openat", {{.arg = 2, .op = SCMP_CMP_NE, .datum_a = O_RDWR}}));
  return filter.compile();
}

}  // namespace airlock::launcher
