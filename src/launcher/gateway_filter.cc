#include "launcher/gateway_filter.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <utility>

#include "launcher/filter.h"

namespace airlock::launcher {
namespace {

constexpr std::string_view kAllowed =
    // Starting and ending. Once it has started, there is nothing that it could name to execveat.
    "execveat arch_prctl set_tid_address set_robust_list rseq exit exit_group "
    // Memory.
    "brk mremap munmap madvise "
    // Signals, for abort(), and time.
    "futex gettid getpid tgkill rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall clock_gettime "
    "clock_getres gettimeofday time "
    // Descriptors that it has.
    "read write readv writev pread64 close fstat newfstatat "
    // Sockets.
    "connect listen accept accept4 shutdown sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg getsockopt "
    "getsockname getpeername "
    // Its event loop.
    "poll ppoll eventfd2 epoll_create1 epoll_ctl epoll_wait epoll_pwait timerfd_create timerfd_settime "
    // Facts.
    "getrandom getuid geteuid getgid getegid uname sysinfo";

// Libraries look for their settings, and do without only if there are none.
constexpr std::string_view kFindNothing = "open openat access stat readlink readlinkat";

// Other families and protocols are more of the kernel to attack.
Result<> allow_tcp_and_udp(Filter& filter) {
  constexpr scmp_datum_t kType = ~scmp_datum_t{SOCK_NONBLOCK | SOCK_CLOEXEC};
  for (const int family : {AF_INET, AF_INET6}) {
    for (const auto& [type, protocol] : {std::pair<int, int>{SOCK_STREAM, 0},
                                         {SOCK_STREAM, IPPROTO_TCP},
                                         {SOCK_DGRAM, 0},
                                         {SOCK_DGRAM, IPPROTO_UDP}}) {
      TRY(filter.allow(
          "socket", {Filter::equal(0, family), Filter::masked(1, kType, type), Filter::equal(2, protocol)}));
    }
  }
  return {};
}

// With SO_LINGER, a gateway could make its own exit, and so the launcher, wait for as long as it liked.
Result<> allow_socket_options(Filter& filter) {
  for (const auto& [level, name] : {std::pair<int, int>{IPPROTO_TCP, TCP_NODELAY},
                                    {IPPROTO_TCP, TCP_KEEPIDLE},
                                    {SOL_SOCKET, SO_KEEPALIVE}}) {
    TRY(filter.allow("setsockopt", {Filter::equal(1, level), Filter::equal(2, name)}));
  }
  return {};
}

}  // namespace

Result<std::string> compile_gateway_filter() {
  Filter filter;
  TRY(filter.allow(kAllowed));
  TRY(filter.answer(ENOENT, kFindNothing));
  TRY(allow_tcp_and_udp(filter));
  TRY(allow_socket_options(filter));
  TRY(filter.allow("mmap mprotect", {Filter::masked(2, PROT_EXEC, 0)}));
  TRY(filter.allow("prlimit64", {Filter::equal(2, 0)}));  // Only to read a limit.
  TRY(filter.allow("prctl", {Filter::equal(0, PR_SET_NAME)}));
  TRY(filter.allow("prctl", {Filter::equal(0, PR_SET_DUMPABLE), Filter::equal(1, 0)}));
  for (const int request : {FIONBIO, FIONREAD}) TRY(filter.allow("ioctl", {Filter::equal(1, request)}));
  for (const int command : {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC}) {
    TRY(filter.allow("fcntl", {Filter::equal(1, command)}));
  }
  return filter.compile();
}

}  // namespace airlock::launcher
