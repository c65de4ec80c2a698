// A command and an open stream as E2B's SDKs make them, each beside the same on /v1.
#pragma once

#include "bench/floor/api_client.h"
#include "bench/floor/server_process.h"
#include "bench/floor/table.h"

namespace airlock::bench {

// Gives a table. The two APIs take turns at `commands` commands each.
Task<Result<std::vector<Row>>> measure_envd(int commands, ApiClient& api, const ServerProcess& server,
                                            Clock& clock);

}  // namespace airlock::bench
