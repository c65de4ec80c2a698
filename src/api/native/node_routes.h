// The routes by which an operator sees and steers a cluster's nodes.
#pragma once

#include "api/native/routes.h"

namespace airlock::api::native {

std::vector<Route> node_routes();

}  // namespace airlock::api::native
