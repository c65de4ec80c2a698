// Ports: those that are opened to host names, and the sessions that reach any.
#include "api/native/handlers.h"
#include "api/native/parameters.h"
#include "api/native/routes.h"
#include "api/native/schemas.h"

namespace airlock::api::native {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): the schemas are written in that vocabulary.

Schema protocol() { return one_of({"http", "tcp"}); }
Schema visibility() { return one_of({"private", "public"}); }

Schema exposure() {
  return object({{"port", schemas::port()},
                 {"protocol", protocol()},
                 {"visibility", visibility()},
                 {"desired_state", one_of({"open", "closed"})},
                 {"apply_state", one_of({"applied"})},
                 {"url", string().or_null().described("Where it is reached, while it is open.")},
                 {"last_error", string().or_null()},
                 {"last_bridge_status", string().or_null()},
                 {"last_applied_bridge_generation", integer().or_null()},
                 {"last_observed_at", time().or_null()},
                 {"created_at", time()},
                 {"updated_at", time()}})
      .named("Exposure");
}

Schema port_list() {
  return object({{"exposures", array(exposure())}, {"other_ports", one_of({"closed", "private", "public"})}})
      .named("PortList");
}

Schema port_change() {
  const Schema token =
      string().or_null().described("For a private port: send it as E2b-Traffic-Access-Token.");
  return object({{"exposure", exposure()}, {"traffic_token", token}}).named("PortChange");
}

Schema open_request() {
  return object({maybe("protocol", protocol()),
                 maybe("visibility", visibility().described("Private by default."))})
      .named("OpenPortRequest");
}

Route proxy(std::string_view path, std::string_view operation_id) {
  return {.method = http::kAnyMethod,
          .path = path,
          .credential = Credential::kAttachToken,
          .handler = forward_to_port,
          .operation_id = operation_id,
          .summary = "Pass a request to an http session's port, and its reply back",
          .forwards = true,
          .stream = "*/*"};
}

}  // namespace

std::vector<Route> port_routes() {
  return {
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/ports",
       .role = Role::kReadOnly,
       .handler = list_ports,
       .operation_id = "listPorts",
       .summary = "List the ports that have been opened or closed",
       .reply = port_list()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/ports/{port}/open",
       .handler = open_port,
       .operation_id = "openPort",
       .summary = "Serve a port's HTTP at a host name of its own",
       .parameters = {key()},
       .body = JsonBody{.schema = open_request(), .required = false},
       .reply = port_change()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/ports/{port}/close",
       .handler = close_port,
       .operation_id = "closePort",
       .summary = "Stop serving a port at its host name, and end those connections",
       .parameters = {key()},
       .body = JsonBody{.schema = object({maybe("protocol", protocol())}).named("ClosePortRequest"),
                        .required = false},
       .reply = port_change()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/port-sessions",
       .handler = create_port_session,
       .operation_id = "createPortSession",
       .summary = "Create a session that reaches one port, open or not",
       .parameters = {key()},
       .body = JsonBody{.schema = object({{"port", schemas::port()}, {"protocol", protocol()}})
                                      .named("CreatePortSessionRequest")},
       .status = 201,
       .reply = schemas::session()},
      proxy("/v1/sessions/{session_id}/proxy", "proxyRoot"),
      proxy("/v1/sessions/{session_id}/proxy/{path...}", "proxyPath"),
  };
}

}  // namespace airlock::api::native
