// What happens to a sandbox unasked: when it is idle, when it is old, and every so often.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace airlock {

// What has to have been quiet. kGuest is access, and the guest's CPUs as well.
enum class IdleSource { kAccess, kCommand, kGuest };
enum class IdleAction { kPause, kSuspend, kStop, kDelete };  // From the lightest to the deepest.

// The spellings in the API and in stored data: "access_idle", "command_idle", "guest_activity"; "pause"...
std::string_view name_of(IdleSource source);
std::string_view name_of(IdleAction action);
std::optional<IdleSource> parse_idle_source(std::string_view name);
std::optional<IdleAction> parse_idle_action(std::string_view name);

struct IdleStage {
  IdleSource source = IdleSource::kAccess;
  Duration after{};
  IdleAction action = IdleAction::kSuspend;

  bool operator==(const IdleStage&) const = default;
};

// How a client uses a sandbox. A command is also an access.
enum class Use { kAccess, kCommand };

inline constexpr size_t kMostIdleStages = 100;

struct IdlePolicy {
  // One stage, after `timeout` without access. What it puts to sleep wakes on access.
  static IdlePolicy simple(Duration timeout, IdleAction action);

  bool is_simple() const { return stages.size() == 1 && stages[0].source == IdleSource::kAccess; }
  bool wakes_on(Use use) const { return wake_on_access || (wake_on_command && use == Use::kCommand); }
  bool operator==(const IdlePolicy&) const = default;

  bool wake_on_access = false;
  bool wake_on_command = false;
  std::vector<IdleStage> stages;
  std::optional<Duration> most_guest_extension;  // How far past the last access a busy guest counts.
};

// The time of a simple policy, as SPACE has it: a whole number of seconds.
Result<> validate_idle_timeout(std::string_view field, Duration timeout);

inline constexpr int64_t kMostPeriodicCheckpoints = 100;

struct CheckpointPolicy {
  Duration every{};  // Zero for never.
  int64_t keep = 3;

  bool operator==(const CheckpointPolicy&) const = default;
};

// An end that use does not move. A sandbox that has been put to sleep, or stopped, does not reach it, and has
// a new one when it runs again.
struct Expiry {
  // The same time again after a wake, but at least five minutes.
  static Expiry in(Duration time, IdleAction action) {
    return {.action = action, .after = time, .after_wake = std::max<Duration>(time, 5min)};
  }

  IdleAction action = IdleAction::kDelete;
  Duration after{};
  Time since;  // Or from the sandbox's creation, if that is later.
  Duration after_wake{};

  bool operator==(const Expiry&) const = default;
};

// From 0 to kLongestDuration. The field is `timeout`.
Result<> validate_time_to_live(Duration time);

// Each part that is present replaces that part of a Lifecycle.
struct LifecycleChange {
  std::optional<IdlePolicy> idle;
  std::optional<Duration> max_lifetime;
  std::optional<CheckpointPolicy> checkpoints;
  std::optional<Expiry> expiry;
  std::optional<Duration> retention;
};

// An error names `auto_lifecycle.stages`, `max_lifetime`, `checkpoints.every` or `checkpoints.keep`.
Result<> validate(const LifecycleChange& change);

struct Lifecycle {
  // Suspends after six hours without access, and wakes on access.
  static Lifecycle standard() { return {.idle = IdlePolicy::simple(6h, IdleAction::kSuspend)}; }

  Lifecycle with(const LifecycleChange& change) const;
  bool operator==(const Lifecycle&) const = default;

  IdlePolicy idle;
  Duration max_lifetime{};  // From its creation to its deletion, in use or not. Zero for no limit.
  CheckpointPolicy checkpoints;
  std::optional<Expiry> expiry;
  Duration retention{};  // Deletes it once it has rested, unchanged, for this long. Zero for never.
};

// The moments that a Lifecycle's timers count from.
struct Activity {
  static Activity beginning(Time now) { return {now, now, now, now}; }
  bool operator==(const Activity&) const = default;

  Time accessed_at;
  Time commanded_at;
  Time busy_at;
  Time checkpointed_at;
  bool in_use = false;  // As stored: there may have been use since these times.
};

}  // namespace airlock
