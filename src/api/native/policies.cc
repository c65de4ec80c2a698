#include "api/native/policies.h"

#include <algorithm>

#include "api/native/schemas.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): schemas are written in that vocabulary.

constexpr std::string_view kNoLimit = "none";

// Each set's name fixes what it must say.
struct ConditionSet {
  IdleSource source;
  std::string_view kind;
  std::string_view activity_source;
};
constexpr ConditionSet kConditionSets[] = {{IdleSource::kAccess, "inactivity", "access"},
                                           {IdleSource::kCommand, "inactivity", "command"},
                                           {IdleSource::kGuest, "guest_activity", ""}};

Schema auto_lifecycle() {
  std::vector<Property> sets;
  std::vector<std::string_view> names;
  for (const ConditionSet& set : kConditionSets) {
    const Property last = set.source == IdleSource::kGuest
                              ? maybe("max_guest_idle_extension", schemas::duration())
                              : maybe("activity_source", one_of({set.activity_source}));
    sets.push_back(maybe(name_of(set.source), object({{"kind", one_of({set.kind})}, last})));
    names.push_back(name_of(set.source));
  }
  const Schema stage = object({{"condition_set", one_of(names)},
                               {"at", schemas::duration()},
                               {"action", one_of({"pause", "suspend", "stop", "delete"})}});
  return object({maybe("wake", object({maybe("on", array(one_of({"access", "command"}), 0, 2))})),
                 maybe("condition_sets", object(std::move(sets))),
                 maybe("stages", array(stage, 0, kMostIdleStages))})
      .named("AutoLifecycle")
      .described(
          "{} turns it off. By default, a sandbox is suspended after 6 hours without access, and wakes on "
          "access.");
}

Schema checkpoints() {
  return object({maybe("every", schemas::duration()), maybe("keep", integer(1, kMostPeriodicCheckpoints))})
      .named("Checkpoints")
      .described("{} turns them off. By default the last 3 are kept.");
}

Result<> refuse_unknown_keys(const Schema& schema, JsonView value, const std::string& field) {
  for (const JsonView item : value.items()) TRY(refuse_unknown_keys(*schema.element, item, field));
  for (const auto& [key, member] : value.members()) {
    if (!member) continue;
    const auto known = std::ranges::find(schema.properties, key, &Property::name);
    if (known == schema.properties.end()) {
      return invalid_field(field, fmt::format("has a key that is not known: {}", key.substr(0, 64)));
    }
    TRY(refuse_unknown_keys(known->schema, member, fmt::format("{}.{}", field, key)));
  }
  return {};
}

Result<IdlePolicy> read_auto_lifecycle(JsonView json) {
  static const Schema schema = auto_lifecycle();
  TRY(refuse_unknown_keys(schema, json, "auto_lifecycle"));
  IdlePolicy policy;
  for (const JsonView source : json["wake"]["on"].items()) {
    (source.string() == "access" ? policy.wake_on_access : policy.wake_on_command) = true;
  }
  if (const auto text = json["condition_sets"]["guest_activity"]["max_guest_idle_extension"].string()) {
    TRY(policy.most_guest_extension,
        parse_duration("auto_lifecycle.condition_sets.guest_activity.max_guest_idle_extension", *text));
  }
  for (const JsonView stage : json["stages"].items()) {
    TRY(const Duration after, parse_duration("auto_lifecycle.stages.at", stage["at"].text()));
    policy.stages.push_back({.source = *parse_idle_source(stage["condition_set"].text()),
                             .after = after,
                             .action = *parse_idle_action(stage["action"].text())});
  }
  return policy;
}

Result<std::optional<IdlePolicy>> read_idle_policy(JsonView body) {
  const auto text = body["idle_timeout"].string();
  if (!text && body["idle_action"]) return invalid_field("idle_action", "needs idle_timeout");
  if (text && body["auto_lifecycle"]) return invalid_field("idle_timeout", "cannot go with auto_lifecycle");
  if (body["auto_lifecycle"]) return read_auto_lifecycle(body["auto_lifecycle"]);
  if (!text) return std::nullopt;
  TRY(const Duration timeout, parse_duration("idle_timeout", *text));
  TRY(validate_idle_timeout("idle_timeout", timeout));
  return IdlePolicy::simple(timeout, *parse_idle_action(body["idle_action"].string().value_or("suspend")));
}

Result<CheckpointPolicy> read_checkpoints(JsonView json) {
  static const Schema schema = checkpoints();
  TRY(refuse_unknown_keys(schema, json, "checkpoints"));
  CheckpointPolicy policy;
  if (!json["every"])
    return json["keep"] ? invalid_field("checkpoints.keep", "needs every") : Result<CheckpointPolicy>{};
  TRY(policy.every, parse_duration("checkpoints.every", json["every"].text()));
  policy.keep = json["keep"].integer().value_or(policy.keep);
  return policy;
}

Json stage_json(const IdleStage& stage) {
  return Json::object({{"condition_set", name_of(stage.source)},
                       {"at", format_duration(stage.after)},
                       {"action", name_of(stage.action)}});
}

Json auto_lifecycle_json(const IdlePolicy& policy) {
  Json wakers = Json::array();
  if (policy.wake_on_access) wakers.push("access");
  if (policy.wake_on_command) wakers.push("command");
  Json sets = Json::object();
  for (const ConditionSet& set : kConditionSets) {
    if (std::ranges::count(policy.stages, set.source, &IdleStage::source) == 0) continue;
    Json json = Json::object({{"kind", set.kind}});
    if (set.source != IdleSource::kGuest) {
      json.add("activity_source", set.activity_source);
    } else if (policy.most_guest_extension) {
      json.add("max_guest_idle_extension", format_duration(*policy.most_guest_extension));
    }
    sets.add(name_of(set.source), json);
  }
  return Json::object({{"wake", Json::object({{"on", wakers}})},
                       {"condition_sets", sets},
                       {"stages", Json::array_of(policy.stages, stage_json)}});
}

}  // namespace

std::vector<Property> lifecycle_properties() {
  const Schema lifetime = string(1, 24)
                              .matching(R"(^(none|[0-9]+(\.[0-9]+)?[smhd])$)")
                              .described("From its creation until it is deleted, in use or not.");
  return {maybe("idle_timeout", schemas::duration().described(
                                    "In whole seconds. Stands for an auto_lifecycle of one stage.")),
          maybe("idle_action", one_of({"pause", "suspend", "stop", "delete"})),
          maybe("auto_lifecycle", auto_lifecycle()), maybe("max_lifetime", lifetime),
          maybe("checkpoints", checkpoints())};
}

Result<LifecycleChange> read_lifecycle(JsonView body) {
  LifecycleChange change;
  TRY(change.idle, read_idle_policy(body));
  if (const auto text = body["max_lifetime"].string()) {
    TRY(change.max_lifetime, text == kNoLimit ? Duration{} : parse_duration("max_lifetime", *text));
  }
  if (body["checkpoints"]) {
    TRY(change.checkpoints, read_checkpoints(body["checkpoints"]));
  }
  return change;
}

void add_lifecycle(Json& object, const Lifecycle& lifecycle) {
  const IdlePolicy& idle = lifecycle.idle;
  const auto [every, keep] = lifecycle.checkpoints;
  object.add("idle_timeout", idle.is_simple() ? format_duration(idle.stages[0].after) : Json{})
      .add("idle_action", idle.is_simple() ? name_of(idle.stages[0].action) : Json{})
      .add("auto_lifecycle", auto_lifecycle_json(idle))
      .add("max_lifetime", lifecycle.max_lifetime > 0s ? format_duration(lifecycle.max_lifetime) : Json{})
      .add("checkpoints",
           every > 0s ? Json::object({{"every", format_duration(every)}, {"keep", keep}}) : Json{});
}

}  // namespace airlock::api::native
