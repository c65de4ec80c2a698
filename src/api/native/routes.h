// The one table of routes. The router, the checks on a request and the OpenAPI document all come from it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "api/native/limits.h"
#include "api/schema.h"
#include "base/task.h"
#include "http/router.h"
#include "model/api_key.h"

namespace airlock::api::native {

struct Call;

enum class Credential {
  kApiKey,  // First, so that a row which forgets to say is closed.
  kAttachToken,
  kAttachTokenOrFirstFrame,  // A WebSocket may put it off; the handler must then ask for it.
  kNone,
};

struct Parameter {
  enum class In { kQuery, kHeader };

  std::string_view name;
  Schema schema;  // An array means that the parameter may be repeated.
  In in = In::kQuery;
  bool required = false;
};

struct JsonBody {
  Schema schema;
  bool required = true;  // Otherwise no body at all reads as one without members.
  size_t most_bytes = kMostBodyBytes;
  Result<> (*screen)(JsonView) = nullptr;  // Comes before the schema, to refuse in better words.
  bool has_policy =
      false;  // Then no key may come twice, since a restriction could be lost with its first value.
};

inline constexpr std::string_view kIdempotencyKey = "Idempotency-Key";
inline constexpr std::string_view kLastEventId = "Last-Event-ID";
inline constexpr std::string_view kEventStream = "text/event-stream";
inline constexpr std::string_view kOctetStream = "application/octet-stream";

struct Route {
  std::string_view method;
  std::string_view path;
  Credential credential = Credential::kApiKey;
  Role role = Role::kMember;  // The least that a key needs. Only a member is ever handed a token.
  Task<Result<>> (*handler)(Call&) = nullptr;
  std::string_view operation_id;
  std::string_view summary;
  bool frozen = false;                // One of the operations that SPACE promises not to change.
  std::vector<Parameter> parameters;  // A query parameter that is not here is refused.
  std::optional<JsonBody> body;
  bool raw_body = false;
  bool forwards = false;  // Its query, its body and its reply are a guest's affair.
  int status = 200;
  std::optional<int> other_status;  // Of success too, with the same reply.
  std::optional<Schema> reply;
  std::string_view stream;  // The media type of a reply that is not JSON.
};

std::vector<Route> make_routes();

// The parts of the table, in the files *_routes.cc.
std::vector<Route> server_routes();
std::vector<Route> sandbox_routes();
std::vector<Route> lifecycle_routes();
std::vector<Route> snapshot_routes();
std::vector<Route> session_routes();
std::vector<Route> process_routes();
std::vector<Route> file_routes();
std::vector<Route> port_routes();
std::vector<Route> egress_routes();
std::vector<Route> template_routes();
std::vector<Route> build_routes();
std::vector<Route> team_routes();
std::vector<Route> node_routes();
std::vector<Route> monitoring_routes();

}  // namespace airlock::api::native
