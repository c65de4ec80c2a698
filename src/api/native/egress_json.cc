#include "api/native/egress_json.h"

#include <utility>

#include "model/time_text.h"

namespace airlock::api::native {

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
