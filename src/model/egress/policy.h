// What a sandbox may reach, in the form that every API compiles to.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/egress/address.h"
#include "model/egress/hostname.h"

namespace airlock::egress {

// Every name below `parent`; without one, every name.
struct Wildcard {
  std::optional<Hostname> parent;

  bool operator==(const Wildcard&) const = default;
};

using Target = std::variant<Hostname, Wildcard, Range>;
using Host = std::variant<Hostname, Address>;

enum class Protocol {
  kAny,   // Never of a name that is allowed: that would open its address.
  kHttp,  // With or without TLS.
  kTcp,   // Any bytes.
  kUdp,
};

// Stands among methods for a GET that asks to become a WebSocket.
inline constexpr std::string_view kWebSocketMethod = "WEBSOCKET";

// An empty list matches everything.
struct Rule {
  std::string label;  // As its author would find it: "egress.allow[2]", "preset pypi".
  bool allows = false;
  Target target;
  Protocol protocol = Protocol::kAny;
  std::vector<uint16_t> ports;
  std::vector<std::string> methods;  // These two only with a name and kHttp.
  std::vector<std::string> path_prefixes;

  bool operator==(const Rule&) const = default;
};

// TLS to this is passed through, by its server name.
struct Exemption {
  Target target;
  std::vector<uint16_t> ports;

  bool operator==(const Exemption&) const = default;
};

struct Policy {
  std::vector<Rule> rules;  // The first that matches decides.
  bool allows_by_default = false;
  bool allows_udp_by_default = false;
  bool intercepts_tls = true;
  std::vector<Exemption> exemptions;

  bool operator==(const Policy&) const = default;
};

// A header that the gateway sets on requests over TLS. It allows nothing. For each header, the first that
// matches wins.
struct Credential {
  std::string label;
  Hostname host;
  uint16_t port = 443;
  std::string path_prefix = "/";
  std::vector<std::string> methods;  // Empty for all.
  std::string header;                // In lower case.
  std::string value;
  std::vector<std::string> masks;  // The secret, and each form in which `value` has it.

  bool operator==(const Credential&) const = default;
};

inline constexpr uint16_t kHeaderRulePort = 443;

// Headers that the gateway sets on every request over TLS to some names. It allows nothing.
struct HeaderRule {
  struct Header {
    std::string name;  // In lower case.
    std::string value;

    bool operator==(const Header&) const = default;
  };

  std::string label;
  Target target;
  std::vector<Header> headers;
  std::vector<std::string> masks;  // The secrets among the values.

  bool operator==(const HeaderRule&) const = default;
};

// A tenant's SOCKS5 proxy, which all of a sandbox's TCP goes through.
struct Socks {
  struct Tls {
    std::optional<Host> server_name;  // Or else `host`.
    std::string roots;                // PEM, in place of the host's; or empty.

    bool operator==(const Tls&) const = default;
  };

  Host host;
  uint16_t port = 0;
  std::string username;  // Empty if it wants none.
  std::string password;
  std::optional<Tls> tls;

  bool operator==(const Socks&) const = default;
};

// All that a sandbox's gateway is told about it.
struct Grant {
  std::optional<Policy> policy;   // Without one it has no network.
  std::optional<Policy> ceiling;  // Its tenant's. Both must allow.
  std::vector<Credential> credentials;
  std::vector<HeaderRule>
      header_rules;  // Only the first that matches applies, and a credential wins over it.
  std::optional<Socks> socks;

  // A lookup that the guest sends to one of these addresses is asked of that resolver. If the list is empty,
  // no lookup is answered. What the gateway dials never comes from them.
  std::optional<std::vector<Endpoint>> resolvers;

  bool explains_refusals = true;  // Or else it never answers in an origin's place: the guest sees a failure.

  bool operator==(const Grant&) const = default;
};

// An HTTP proxy that all TCP goes through.
struct Proxy {
  std::vector<Endpoint> endpoints;
  std::string authorization;   // The value of Proxy-Authorization, or empty.
  std::vector<Target> bypass;  // Dialled directly.

  bool operator==(const Proxy&) const = default;
};

// The operator's settings, which no policy overrides.
struct Platform {
  std::vector<Range> reachable;  // Though private, or the host's own.
  std::vector<Range> blocked;    // Though public. Wins over `reachable`.
  std::vector<Endpoint> resolvers;
  std::optional<Proxy> proxy;

  bool operator==(const Platform&) const = default;
};

}  // namespace airlock::egress
