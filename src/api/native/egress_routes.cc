#include <limits>

#include "api/native/handlers.h"
#include "api/native/parameters.h"
#include "api/native/schemas.h"

namespace airlock::api::native {
namespace {

Parameter position(std::string_view name, std::string_view words) {
  return {name, shape::integer(0, std::numeric_limits<int64_t>::max()).described(words)};
}

}  // namespace

std::vector<Route> egress_routes() {
  return {
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/network-policy",
       .handler = get_network_policy,
       .operation_id = "getNetworkPolicy",
       .summary = "Get a sandbox's network policy, normalised",
       .reply = schemas::network_policy()},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/egress-log",
       .handler = read_egress_log,
       .operation_id = "readEgressLog",
       .summary =
           "List what a sandbox tried to reach, oldest first; with Accept: text/event-stream, follow it",
       .parameters = {limit(), position("after", "Only lines with a greater seq."),
                      position("cursor", "An earlier page's next_cursor, which is a seq too."),
                      last_event_id()},
       .reply = schemas::page_of(schemas::egress_decision()),
       .stream = kEventStream},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/egress-suggestion",
       .handler = suggest_network_policy,
       .operation_id = "suggestNetworkPolicy",
       .summary = "Give the smallest policy that allows a sandbox's egress log",
       .reply = schemas::network_policy()},
      {.method = "GET",
       .path = "/v1/network-ceiling",
       .handler = get_network_ceiling,
       .operation_id = "getNetworkCeiling",
       .summary = "Get the policy that none of the tenant's sandboxes can exceed",
       .reply = schemas::network_policy()},
      {.method = "PUT",
       .path = "/v1/network-ceiling",
       .handler = put_network_ceiling,
       .operation_id = "putNetworkCeiling",
       .summary = "Set the ceiling: a policy without credential rules",
       .body = JsonBody{.schema = schemas::network_policy(), .has_policy = true},
       .reply = schemas::network_policy()},
      {.method = "DELETE",
       .path = "/v1/network-ceiling",
       .handler = delete_network_ceiling,
       .operation_id = "deleteNetworkCeiling",
       .summary = "Remove the ceiling, if there is one",
       .status = 204},
      {.method = "GET",
       .path = "/v1/secrets",
       .handler = list_secrets,
       .operation_id = "listSecrets",
       .summary = "List secrets by name, without their values",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::secret())},
      {.method = "GET",
       .path = "/v1/secrets/{name}",
       .handler = get_secret,
       .operation_id = "getSecret",
       .summary = "Get a secret, without its value",
       .reply = schemas::secret()},
      {.method = "PUT",
       .path = "/v1/secrets/{name}",
       .handler = put_secret,
       .operation_id = "putSecret",
       .summary = "Give a secret a new value (200), or create it (201)",
       .body = JsonBody{.schema = schemas::put_secret(), .most_bytes = kSmallJsonBytes},
       .other_status = 201,
       .reply = schemas::secret()},
      {.method = "DELETE",
       .path = "/v1/secrets/{name}",
       .handler = delete_secret,
       .operation_id = "deleteSecret",
       .summary = "Delete a secret that no sandbox's policy uses",
       .status = 204},
  };
}

}  // namespace airlock::api::native
