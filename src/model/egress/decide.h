// The one function that decides every lookup, connection and request.
#pragma once

#include "model/egress/path.h"
#include "model/egress/policy.h"

namespace airlock::egress {

enum class Traffic {
  kLookup,    // May this name go to the upstream resolver? Yes, if anything at all is allowed to it.
  kStream,    // TCP that is not looked into.
  kWeb,       // TLS or HTTP that names its host: a connection, or with `request` one request.
  kDatagram,  // Only a rule for an address allows it, or a default of its own.
};

struct Request {
  std::string method;
  RequestPath path;
  bool is_websocket = false;  // A rule with methods allows it only by kWebSocketMethod; GET also denies it.

  bool operator==(const Request&) const = default;
};

// Whom the gateway would dial.
enum class Route {
  kByName,     // `name`, at an `address` that the gateway resolved itself, or has yet to.
  kByAddress,  // `address`, which the guest chose. `name` is then a mere claim.
};

// Any rule may deny what it matches. But only a name's rule allows kByName, and only an address's kByAddress.
struct Query {
  Traffic traffic = Traffic::kStream;
  Route route = Route::kByName;
  std::optional<Hostname> name;
  std::optional<Address> address;
  bool address_is_hosts_own = false;
  uint16_t port = 0;
  std::optional<Request> request;

  // For the proxy or a resolver that the policy names, which so needs no rule of the policy's. It must pass
  // the platform's blocks, the ceiling and the policy's denials like anything else.
  bool is_intermediary = false;

  bool operator==(const Query&) const = default;
};

// From the strictest. Of a policy's and its ceiling's, the stricter holds.
enum class Access {
  kRefused,
  // Only for kWeb, kByName: TLS is terminated, and each request is put to decide(). So it always is for a
  // host with a credential or headers, and where a rule with methods or paths could apply. Unless it is
  // exempt or interception is off, it also is under a name's rule for HTTP, and by default where some name is
  // denied.
  kInspected,
  kRelayed,  // A name's rule allows it, and its bytes are passed on unread.
  kOpen,     // An address's rule or the default allows it, likewise.
};

struct Verdict {
  Access access = Access::kRefused;
  // What decided, for people: a rule's label, "default_action", "no policy", "ceiling: LABEL", or
  // "platform: private address" and its like.
  std::string rule;
  // Some rule for this name and port, in either policy, has methods or paths; or a credential has a path.
  bool is_narrow = false;
  bool has_paths = false;    // It is narrow by a path, so the origin must get the one that was judged.
  bool is_wildcard = false;  // A wildcard allowed it, in either policy: the guest chose part of the name.

  explicit operator bool() const { return access != Access::kRefused; }
  bool operator==(const Verdict&) const = default;
};

// The platform's blocks come first, then the ceiling, then the policy. Protocol::kTcp covers kStream and
// kWeb.
//
// A denial with methods or paths also refuses, for its name, whatever cannot be inspected: kStream, and
// kByAddress without a request. A default that allows, where some name is denied, refuses kWeb with neither a
// name nor a request: that is how to ask about TLS without a server name.
Verdict decide(const Platform& platform, const Grant& grant, const Query& query);

// The one matcher of names. False for a Range.
bool matches(const Target& target, const Hostname& name);

// Whether either policy does so on that port, so that what a connection says can refuse what its address
// allows.
bool denies_a_name(const Grant& grant, uint16_t port);

// Those to add to this request, one for each header. They point into `grant`.
std::vector<const Credential*> credentials_for(const Grant& grant, const Hostname& host, uint16_t port,
                                               const Request& request);

// The one that applies, if any does.
const HeaderRule* header_rule_for(const Grant& grant, const Hostname& host, uint16_t port);

// The first question about the proxy: may it be dialled?
Query query_for(const Socks& socks);

}  // namespace airlock::egress
