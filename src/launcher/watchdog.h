// A node's lease, and the watchdog that keeps a sandbox from running in two places.
//
// The watchdog is a root process that freezes all the jails of a data directory, and any made later, whenever
// the lease does not hold. It outlives the server, the launcher and their container. It ends once the lease
// has lapsed and neither a jail nor the server is left. The lease is a timer in that process, and is stored
// nowhere: none survives a reboot.
#pragma once

#include <atomic>
#include <memory>

#include "base/clock.h"
#include "launcher/service.h"

namespace airlock::launcher {

// For the unprivileged server. Any thread may call now() and holds(); the rest is for the loop's.
class Lease {
 public:
  Lease(Fd watchdog, Duration end) : watchdog_{std::move(watchdog)}, end_{end} {}

  static Duration now();  // CLOCK_BOOTTIME, which goes on while the host is suspended.

  // False at first, unless the last server's still runs.
  bool holds() const { return now() < end(); }
  Duration end() const { return end_.load(); }

  // Does not wait, and never shortens it.
  Result<> extend_to(Duration end);

  // After an extension of one that had lapsed. Fails if it has lapsed again, or after 30 s.
  Task<Result<>> wait_until_thawed(Clock& clock);

  // Ends it at the call. Returns once every jail is dead, never having run again, or fails after 30 s.
  Task<Result<>> forfeit(Clock& clock);

  // Fails if the watchdog is gone. The launcher has then frozen the jails, and only a new server thaws them.
  Result<> check_watchdog() const;

 private:
  Task<Result<>> await_answer(Result<> sent, int64_t number);

  Fd watchdog_;
  std::atomic<Duration> end_;
  Mutex hearing_;
  int64_t asked_ = 0;
  int64_t answered_ = 0;
  bool was_frozen_ = false;  // At the last answer.
};

// The caller of each of these is root, has one thread and holds the data directory's lock.

// Starts a watchdog, which takes over the lease of the last one with no gap. Marks `settings`, so that the
// launcher that is then forked with them puts its jails under the watchdog, and kills any that are not.
Result<std::shared_ptr<Lease>> watch_over(Settings& settings);

// Kills all the holder's jails and its watchdog. Gives the number of jails.
Result<size_t> halt(const std::string& holder);

// For a single machine's server: halts a node that ran here, whose sandboxes may be elsewhere by now.
Result<> stop_watching(const std::string& holder);

}  // namespace airlock::launcher
