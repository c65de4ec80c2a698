// The server's options for egress, as what its gateways are given.
#pragma once

#include <string>
#include <vector>

#include "cli/host/host_commands.h"
#include "model/egress/policy.h"

namespace airlock::cli {

// These two read the host's files below `root`, and block. An error names the option at fault.
Result<egress::Platform> make_platform(const EgressOptions& options, const Path& root = "/");
Result<std::string> trusted_roots(const EgressOptions& options, const Path& root = "/");  // As PEM.

// The file of roots that this machine trusts.
std::optional<Path> host_bundle(const Path& root = "/");

// At least one address, as the C library finds them. Blocks. No error repeats the host.
Result<std::vector<egress::Address>> look_up(const std::string& host);

// The servers that /etc/resolv.conf names.
std::vector<egress::Endpoint> parse_resolvers(std::string_view text);

struct ProxyUrl {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 80;
  std::string authorization;
};

// [http://][USER:PASSWORD@]HOST[:PORT][/]. No error repeats any part of it.
Result<ProxyUrl> parse_proxy_url(std::string_view text);

// The certificates in a file of PEM or DER, as PEM with nothing else in it.
Result<std::string> parse_certificates(std::string_view content);

}  // namespace airlock::cli
