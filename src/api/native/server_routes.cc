// The server itself: its health, its version and its description.
#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "api/native/schemas.h"

namespace airlock::api::native {

std::vector<Route> server_routes() {
  return {
      {.method = "GET",
       .path = "/health",
       .credential = Credential::kNone,
       .handler = get_health,
       .operation_id = "getHealth",
       .summary = "Say that the server is up",
       .reply = schemas::health()},
      {.method = "GET",
       .path = "/openapi.json",
       .credential = Credential::kNone,
       .handler = get_openapi,
       .operation_id = "getOpenApi",
       .summary = "Describe the API",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/openapi-m1.json",
       .credential = Credential::kNone,
       .handler = get_frozen_openapi,
       .operation_id = "getFrozenOpenApi",
       .summary = "Describe the operations that SPACE has frozen",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/openapi-full.json",
       .role = Role::kReadOnly,
       .handler = get_openapi,
       .operation_id = "getFullOpenApi",
       .summary = "Describe the API, which has no hidden routes",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/v1/info",
       .role = Role::kReadOnly,
       .handler = get_info,
       .operation_id = "getInfo",
       .summary = "Give the version and the isolation level",
       .reply = schemas::info()},
  };
}

}  // namespace airlock::api::native
