#pragma once

#include <string_view>

#include "http/tls.h"

namespace airlock::link {

// How the members of a cluster know each other. Each process has a key of its own, in memory, under a root
// that comes from the master key: so there is nothing to issue, store or renew. Only members trust this root.
struct Trust {
  static Result<Trust> derive(std::string_view master_key);

  http::TlsServer server;
  http::TlsClient client;
};

}  // namespace airlock::link
