// Secrets and the egress log as the API spells them. A policy spells itself: see model/egress/document.h.
#pragma once

#include "api/json.h"
#include "model/egress_log.h"
#include "model/secret.h"

namespace airlock::api::native {

Json decision_json(const LoggedDecision& line);
Json secret_json(const SecretRecord& secret);

}  // namespace airlock::api::native
