// The core's errors, as E2B's control plane spells them.
#pragma once

#include "api/replies.h"

namespace airlock::api::e2b {

// Values of the detail `reason` that give an error a status of its own.
inline constexpr std::string_view kWrongMethod = "wrong_method";          // 405
inline constexpr std::string_view kOutcomeGone = "outcome_gone";          // 422
inline constexpr std::string_view kOperationFailed = "operation_failed";  // 500, with its message shown

Json json_for(const Error& error);
http::Response response_for(const Error& error);

Failure not_supported(std::string_view what);

}  // namespace airlock::api::e2b
