// Decides whether the machine has room for another sandbox.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "model/node.h"

namespace airlock::control {

struct AdmissionOptions {
  double memory_overcommit = 2;  // Guests share their template's pages, and touch few of their own.
  double disk_overcommit = 10;   // Disks are sparse.
  Duration wait = 10s;           // How long a create, a wake or a start may wait for room.
  size_t queue_limit = 256;      // How many may wait at once.
};

// Must outlive its shares.
class Admission {
 public:
  using Share = std::shared_ptr<void>;  // Given back when dropped.

  struct Shares {
    Share memory;
    Share disk;
  };

  Admission(Clock& clock, const NodeInfo& node, const AdmissionOptions& options);

  // For a wait that begins now.
  Time deadline() const { return clock_.now() + wait_; }

  enum class Haste { kSome, kNone };  // One in no haste may wait long, so any other passes it.

  // Waits, in the order of arrival, until there is room for `count` sandboxes at once. Gives kNoCapacity at
  // `deadline` or if the queue is full. What would not fit on an empty machine is kInvalid. One that needs no
  // disk passes those that are waiting for some.
  Task<Result<std::vector<Shares>>> admit(Resources each, size_t count, Time deadline,
                                          Haste haste = Haste::kSome);

  // For a sandbox that exists already, and so counts whether it fits or not.
  Shares hold(Resources resources) {
    return {take(memory_, resources.memory_mib), take(disk_, resources.disk_mib)};
  }

  // For a cluster, whose room others use too: from now on there is this much beyond the present shares.
  void notice_room(uint64_t free_memory_mib, uint64_t free_disk_mib);

  // Refuses those that wait, and all that come later.
  void close();

  struct Pool {
    uint64_t capacity_mib = 0;
    uint64_t used_mib = 0;

    bool has_room(uint64_t mib) const { return mib == 0 || used_mib + mib <= capacity_mib; }
  };

  const Pool& memory() const { return memory_; }
  const Pool& disk() const { return disk_; }

 private:
  struct Waiter {
    Resources wants;
    Haste haste = Haste::kSome;
  };
  using Place = std::list<Waiter>::const_iterator;

  bool may_enter(Place place) const;
  Share take(Pool& pool, uint64_t mib);
  Task<> wait_for_turn(Place place);
  Failure no_room(Resources resources) const;

  Clock& clock_;
  Pool memory_;
  Pool disk_;
  Pool most_memory_ = memory_;  // What there could ever be.
  Pool most_disk_ = disk_;
  Duration wait_;
  size_t queue_limit_;
  std::list<Waiter> queue_;
  bool closed_ = false;
  Notifier changed_;
};

Failure shutting_down();

// Whether it failed for want of room on the host, or of the bucket, which may pass.
bool lacks_room(const Error& error);

}  // namespace airlock::control
