// Sending again what was refused only for the tenant's rate. Such a request has done nothing. Without these
// waits a command of several requests would stop half way, and `run` would leave its sandbox.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

inline constexpr int kMostWaitsForRate = 30;

// Gives the refusal back, unless the request, which has been sent `attempts` times, should now go again.
Task<Result<>> wait_out_rate(Clock& clock, Error refusal, int attempts);

// ApiClient's other calls wait by themselves.
Task<Result<>> upload_within_rate(ApiClient& api, std::string target, std::optional<uint64_t> length,
                                  http::Client::Source source);

}  // namespace airlock::cli
