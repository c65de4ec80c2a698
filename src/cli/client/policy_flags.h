// From --policy, --allow, --deny and --secret to a `network_policy`, and the secrets that it needs.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

// Checked as the server will check it. Blocks, to read the file.
Result<json::value> describe_policy(const PolicyOptions& options);

// Stores each --secret that this process has as a variable, over any stored value, and says so. A secret that
// only a policy file names is never taken from there: the file could then send any variable to any host.
Task<Result<>> provide_secrets(ApiClient& api, PolicyOptions options);

}  // namespace airlock::cli
