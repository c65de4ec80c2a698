// How the server meets its clients: the socket, its TLS, and the URL that they use.
#pragma once

#include "base/clock.h"
#include "cli/host/host_commands.h"
#include "http/socket.h"
#include "http/tls.h"
#include "http/url.h"

namespace airlock::cli {

// The options, with their files read.
struct FrontPlan {
  // As root, who alone may be able to read the key. An error names the option at fault.
  static Result<FrontPlan> make(const PublicOptions& options, Time now);

  std::optional<http::Url> public_url;
  bool secure = false;
  std::optional<http::Identity> identity;  // Without one, a secure listener has a local CA.
};

struct Front {
  // As root: listens, and tells this machine's clients so through the data directory.
  static Result<Front> open(const ServeOptions& options, const FrontPlan& plan, std::string_view master_key,
                            const Clock& clock);

  http::Listener listener;
  std::optional<http::TlsServer> tls;
  http::Url url;  // The listener's own.
  http::Url public_url;
  std::vector<std::string> warnings;
  Fd announcement;  // See announce_server.
};

}  // namespace airlock::cli
