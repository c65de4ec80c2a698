// HTTP to a guest's port by its host name, beside a connection made straight to the guest.
#pragma once

#include "bench/floor/measure.h"
#include "bench/floor/table.h"

namespace airlock::bench {

// The table. The floor and the subject take turns, each with a guest that runs the same service.
Task<Result<std::vector<Row>>> measure_ingress(Plan plan, Route& floor, Route& subject,
                                               const ServerProcess& server);

}  // namespace airlock::bench
