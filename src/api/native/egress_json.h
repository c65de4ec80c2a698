// Secrets and the egress log as the API spells them. A policy spells itself: see model/egress/document.h.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "api/json.h"
#include "model/egress_log.h"
#include "model/secret.h"

namespace airlock::api::native {

// In the order of their enumerations.
inline constexpr std::array<std::string_view, 6> kDecisionKinds{"dns",  "tcp", "tls",
                                                                "http", "udp", "dropped"};
inline constexpr std::array<std::string_view, 3> kDecisionOutcomes{"allowed", "refused", "failed"};

std::optional<egress::Decision::Kind> decision_kind_named(std::string_view name);
std::optional<egress::Decision::Outcome> decision_outcome_named(std::string_view name);

Json decision_json(const LoggedDecision& line);
Json secret_json(const SecretRecord& secret);

}  // namespace airlock::api::native
