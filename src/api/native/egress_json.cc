#include "api/native/egress_json.h"

#include <algorithm>
#include <span>

#include "model/time_text.h"

namespace airlock::api::native {
namespace {

template <typename Enum>
std::optional<Enum> named(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::optional<egress::Decision::Kind> decision_kind_named(std::string_view name) {
  return named<egress::Decision::Kind>(kDecisionKinds, name);
}

std::optional<egress::Decision::Outcome> decision_outcome_named(std::string_view name) {
  return named<egress::Decision::Outcome>(kDecisionOutcomes, name);
}

Json decision_json(const LoggedDecision& line) {
  const egress::Decision& decision = line.decision;
  return Json::object({{"seq", line.seq},
                       {"time", format_time(decision.time)},
                       {"kind", kDecisionKinds.at(std::to_underlying(decision.kind))},
                       {"outcome", kDecisionOutcomes.at(std::to_underlying(decision.outcome))},
                       {"host", decision.host},
                       {"port", decision.port == 0 ? Json{} : Json{decision.port}},
                       {"method", decision.method},
                       {"path", decision.path},
                       {"rule", decision.rule},
                       {"detail", decision.detail},
                       {"count", decision.count}});
}

Json secret_json(const SecretRecord& secret) {
  return Json::object({{"id", secret.id.text()},
                       {"name", secret.name},
                       {"version", secret.version},
                       {"created_at", format_time(secret.created_at)},
                       {"updated_at", format_time(secret.updated_at)}});
}

}  // namespace airlock::api::native
