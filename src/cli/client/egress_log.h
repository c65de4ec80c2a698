// A sandbox's egress log, fetched from the server.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

Task<Result<int>> show_egress_log(ApiClient& api, std::string sandbox_id, EgressCommand options);

// Says on standard error what the sandbox could not reach, if anything.
Task<Result<>> report_refusals(ApiClient& api, std::string sandbox_id);

}  // namespace airlock::cli
