// From E2B's requests to the core's values. A body has been checked against its route's shape.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/json.h"
#include "http/message.h"
#include "model/page.h"
#include "model/sandbox.h"

namespace airlock::api::e2b {

// The lives that a request gets if it asks for none. The shorter is that of a fork, and of the routes before
// /v2.
inline constexpr Duration kUsualTimeout = 300s;
inline constexpr Duration kShortTimeout = 15s;

// Of the lists that have no pages.
inline constexpr uint64_t kMostUnpaged = 1000;

struct NewSandbox {
  SandboxSpec spec;  // But for its template or snapshot.
  std::vector<std::string> warnings;
};

Result<NewSandbox> read_new_sandbox(JsonView body, Duration usual_timeout);

// An update of the network may repeat these options, but has no effect on them.
Result<> refuse_ingress_change(JsonView network, const Ingress& ingress);

Duration read_seconds(JsonView number, Duration otherwise);
std::map<std::string, std::string> read_strings(JsonView object);

// From the query.
Result<SandboxFilter> read_filter(const http::Request& request);
Result<PageRequest> read_page(const http::Request& request);
Result<std::optional<int64_t>> read_integer(const http::Request& request, std::string_view name,
                                            int64_t least, int64_t most);

}  // namespace airlock::api::e2b
