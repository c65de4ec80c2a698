// How this host reaches Debian. apt is asked, so every way of writing its settings is understood.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::image {

// Any of these may hold a password.
struct Mirror {
  std::string main;        // Empty if the host has none; the recipe then uses mmdebstrap's.
  std::string security;    // Empty if the host has none; the recipe then looks beside `main`.
  std::string apt_config;  // The host's proxies, certificates and logins, as the lines of an apt.conf.
};

// `chosen` is the operator's "URL" or "URL,SECURITY_URL", which wins over the host's sources.
Result<Mirror> find_mirror(const std::optional<std::string>& chosen);

// The parts of the above that read apt's answers: lines of "URI RELEASE ORIGIN/LABEL" from
// `apt-get indextargets`, and the output of `apt-config dump`.
Mirror pick_debian_sources(std::string_view index_targets);
std::string pick_transport_settings(std::string_view config_dump);

}  // namespace airlock::image
