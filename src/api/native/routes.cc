#include "api/native/routes.h"

namespace airlock::api::native {

std::vector<Route> make_routes() {
  std::vector<Route> all;
  for (const auto group : {server_routes, sandbox_routes, lifecycle_routes, snapshot_routes, session_routes,
                           process_routes, file_routes, port_routes, egress_routes, template_routes,
                           build_routes, team_routes, node_routes, monitoring_routes}) {
    for (Route& route : group()) all.push_back(std::move(route));
  }
  return all;
}

}  // namespace airlock::api::native
