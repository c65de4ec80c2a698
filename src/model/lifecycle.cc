#include "model/lifecycle.h"

#include "model/checks.h"
#include "model/time_text.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 3> kSourceNames{"access_idle", "command_idle", "guest_activity"};
constexpr std::array<std::string_view, 4> kActionNames{"pause", "suspend", "stop", "delete"};

// Anything shorter would keep a sandbox too busy to be used.
Result<> check_period(std::string_view field, Duration period) {
  if (period >= 1s && period <= kLongestDuration) return {};
  return invalid_field(field, fmt::format("must be from 1s to {}d", kLongestDuration / 24h));
}

Result<> validate(const IdlePolicy& policy) {
  constexpr std::string_view kField = "auto_lifecycle.stages";
  if (policy.stages.size() > kMostIdleStages) {
    return invalid_field(kField, fmt::format("must have at most {} items", kMostIdleStages));
  }
  for (const IdleStage& stage : policy.stages) TRY(check_period("auto_lifecycle.stages.at", stage.after));
  return {};
}

}  // namespace

std::string_view name_of(IdleSource source) { return kSourceNames.at(static_cast<size_t>(source)); }
std::string_view name_of(IdleAction action) { return kActionNames.at(static_cast<size_t>(action)); }

std::optional<IdleSource> parse_idle_source(std::string_view name) {
  return parse_enum<IdleSource>(kSourceNames, name);
}

std::optional<IdleAction> parse_idle_action(std::string_view name) {
  return parse_enum<IdleAction>(kActionNames, name);
}

IdlePolicy IdlePolicy::simple(Duration timeout, IdleAction action) {
  return {.wake_on_access = action <= IdleAction::kSuspend, .stages = {{.after = timeout, .action = action}}};
}

Result<> validate_idle_timeout(std::string_view field, Duration timeout) {
  if (timeout % 1s != 0s) return invalid_field(field, "must come to a whole number of seconds");
  return check_period(field, timeout);
}

Result<> validate_time_to_live(Duration time) {
  if (time >= 0s && time <= kLongestDuration) return {};
  return invalid_field("timeout", fmt::format("must be from 0 to {} seconds", kLongestDuration / 1s));
}

Result<> validate(const LifecycleChange& change) {
  if (change.expiry) TRY(validate_time_to_live(change.expiry->after));
  if (change.idle) TRY(validate(*change.idle));
  if (change.max_lifetime.value_or(0s) != 0s) TRY(check_period("max_lifetime", *change.max_lifetime));
  if (!change.checkpoints) return {};
  if (change.checkpoints->every != 0s) TRY(check_period("checkpoints.every", change.checkpoints->every));
  return check_range("checkpoints.keep", change.checkpoints->keep, 1, kMostPeriodicCheckpoints);
}

Lifecycle Lifecycle::with(const LifecycleChange& change) const {
  return {.idle = change.idle.value_or(idle),
          .max_lifetime = change.max_lifetime.value_or(max_lifetime),
          .checkpoints = change.checkpoints.value_or(checkpoints),
          .expiry = change.expiry ? change.expiry : expiry,
          .retention = change.retention.value_or(retention)};
}

}  // namespace airlock
