// airlock-watchdog: keeps a node's jails frozen whenever its lease does not hold. See launcher/watchdog.h.
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string>
#include <tuple>

#include "base/fd.h"
#include "watchdog/protocol.h"

namespace airlock::watchdog {
namespace {

// A jail that is born while others are dying raises no event, as their cgroup never becomes empty.
constexpr int kKillAgainMs = 100;

Result<> set(int file, bool value) {
  if (::write(file, value ? "1" : "0", 1) < 0) return errno_error("write to the jails' cgroup");
  return {};
}

Result<bool> has_jails() {
  std::array<char, 256> text{};
  const ssize_t size = ::pread(kEventsFd, text.data(), text.size(), 0);
  if (size < 0) return errno_error("read the jails' cgroup");
  return !std::string_view{text.data(), static_cast<size_t>(size)}.contains("populated 0");
}

class Watchdog {
 public:
  // Until the lease has lapsed, and neither a jail nor the server is left.
  Result<> run() {
    while (true) {
      const bool is_frozen = is_killing_ || time_left(kTimerFd) == 0s;
      TRY(set(kFreezeFd, is_frozen));
      if (is_killing_) TRY(set(kKillFd, true));
      TRY(const bool is_populated, has_jails());
      if (is_killing_ && !is_populated) {
        is_killing_ = false;
        continue;
      }
      if (!is_killing_) answer(is_frozen);
      if (is_frozen && !is_populated && !server_) return {};
      TRY(wait());
    }
  }

 private:
  void answer(bool is_frozen) {
    if (!asked_) return;
    const Answer reply{.number = *asked_, .is_frozen = is_frozen ? 1 : 0};
    ::send(server_.get(), &reply, sizeof reply, MSG_DONTWAIT | MSG_NOSIGNAL);
    asked_.reset();
  }

  Result<> wait() {
    std::array events{pollfd{.fd = server_.get(), .events = POLLIN}, pollfd{.fd = kTimerFd, .events = POLLIN},
                      pollfd{.fd = kEventsFd, .events = POLLPRI}};
    if (::poll(events.data(), events.size(), is_killing_ ? kKillAgainMs : -1) < 0 && errno != EINTR) {
      return errno_error("wait");
    }
    if (events[1].revents != 0) TRY(set_end(kTimerFd, {}));
    return events[0].revents != 0 ? hear() : Result<>{};
  }

  // One order at a time, so that no flood of them can put off the freeze.
  Result<> hear() {
    Order order;
    const ssize_t size = ::recv(server_.get(), &order, sizeof order, MSG_DONTWAIT | MSG_TRUNC);
    if (size == 0) server_.reset();
    if (size != sizeof order) return {};
    if (order.verb == Order::Verb::kExtend) return set_end(kTimerFd, Duration{order.number});
    asked_ = order.number;
    if (order.verb != Order::Verb::kForfeit) return {};
    is_killing_ = true;
    return set_end(kTimerFd, {});
  }

  Fd server_{kServerFd};
  std::optional<int64_t> asked_;
  bool is_killing_ = false;
};

// It stops at the first that is still in use. That of the jails then stays frozen.
void remove_cgroups(const std::string& home) {
  ::flock(kLockFd, LOCK_EX);
  const Fd top{::openat(kTopFd, "cgroup.procs", O_WRONLY)};
  if (!write_all(top, "0")) return;
  const std::array names{home + '/' + kOwnCgroup, home + '/' + kJailsCgroup, home};
  for (const std::string& name : names) {
    if (::unlinkat(kTopFd, name.c_str(), AT_REMOVEDIR) < 0) return;
  }
}

}  // namespace
}  // namespace airlock::watchdog

int main(int count, char** arguments) {
  namespace watchdog = airlock::watchdog;
  if (count != 2) return 2;
  ::prctl(PR_SET_NAME, "airlock-watch");
  ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);  // A host that is swapping may be why the lease lapses.
  if (!watchdog::Watchdog{}.run()) {
    std::ignore = watchdog::set(watchdog::kKillFd, true);  // Nothing else would stop them.
    return 1;
  }
  watchdog::remove_cgroups(arguments[1]);
  return 0;
}
