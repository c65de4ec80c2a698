#include "api/e2b/network.h"

namespace airlock::api::e2b {

Result<Egress> read_egress(JsonView network, JsonView allow_internet_access) {
  for (const std::string_view option : {"allowOut", "denyOut", "rules", "dnsServers", "egressProxy"}) {
    if (network[option]) return fail(Code::kUnsupported, "network.{} is not supported", option);
  }
  return Egress{.policy = {.allows_by_default = allow_internet_access.boolean().value_or(true),
                           .intercepts_tls = false}};
}

void describe_egress(const egress::Document& policy, Json& network) {
  if (!policy.allows_by_default) network.add("denyOut", Json::array({"0.0.0.0/0"}));
}

std::optional<bool> allows_internet(const egress::Document& policy) { return policy.allows_by_default; }

}  // namespace airlock::api::e2b
