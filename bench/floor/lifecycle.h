// The warm pool, suspends, wakes, forks, and what an idle sandbox costs.
#pragma once

#include "bench/floor/api_client.h"
#include "bench/floor/server_process.h"
#include "bench/floor/table.h"

namespace airlock::bench {

struct LifecyclePlan {
  int pooled_creates = 200;
  int suspends = 10;  // And as many forks.
  int wakes = 50;
  int idle_sandboxes = 100;
  uint64_t changed_mib = 256;
  uint64_t disk_mib = 1024;
};

// Gives a table. `scratch` is a file that may be made, on the server's file system.
Task<Result<std::vector<Row>>> measure_lifecycle(LifecyclePlan plan, ApiClient& api, Route& floor,
                                                 const ServerProcess& server, Clock& clock, Path scratch);

}  // namespace airlock::bench
