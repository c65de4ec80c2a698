// What airlock-watchdog starts with, and what it and its server say to each other.
#pragma once

#include <cstdint>

#include "base/result.h"
#include "base/units.h"

namespace airlock::watchdog {

// Its one argument is the name of a v2 cgroup at the top, which has these two below it.
inline constexpr const char* kJailsCgroup = "airlock";
inline constexpr const char* kOwnCgroup = "watchdog";

enum Descriptor {
  kServerFd = 3,
  // The lease itself: a timerfd that runs until its end. A successor of any version looks for it here.
  kTimerFd,
  kFreezeFd,  // These three are cgroup.freeze, cgroup.kill and cgroup.events of the jails' cgroup.
  kKillFd,
  kEventsFd,
  kTopFd,   // The top of the hierarchy.
  kLockFd,  // Not locked. Whoever makes or removes the cgroups locks it first.
  kDescriptorCount,
};

struct Order {
  enum class Verb : int64_t {
    kExtend,   // To `number`, in nanoseconds of CLOCK_BOOTTIME. It has no answer.
    kConfirm,  // Answered once all earlier orders have taken effect.
    kForfeit,  // Ends the lease and kills the jails. Answered once they are dead.
  };

  Verb verb = Verb::kConfirm;
  int64_t number = 0;
};

struct Answer {
  int64_t number = 0;  // Of the last order that wanted one. It stands for those before, too.
  int64_t is_frozen = 0;
};

// For kTimerFd. An end that is not in the future stops the timer.
Result<> set_end(int timer, Duration end);
Duration time_left(int timer);

}  // namespace airlock::watchdog
