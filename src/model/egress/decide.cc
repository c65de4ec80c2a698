#include "model/egress/decide.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/egress/ascii.h"
#include "model/egress/blocks.h"
#include "model/egress/stand_in.h"

namespace airlock::egress {
namespace {

constexpr std::string_view kUdpDefault = "udp_default_action";

bool has_name(const Rule& rule) { return !std::holds_alternative<Range>(rule.target); }
bool is_narrow(const Rule& rule) { return !rule.methods.empty() || !rule.path_prefixes.empty(); }

bool has_port(std::span<const uint16_t> ports, uint16_t port) {
  return ports.empty() || std::ranges::find(ports, port) != ports.end();
}

bool covers(Protocol protocol, Traffic traffic) {
  if (protocol == Protocol::kHttp) return traffic == Traffic::kWeb;
  if (protocol == Protocol::kTcp) return traffic == Traffic::kStream || traffic == Traffic::kWeb;
  return protocol == Protocol::kAny || traffic == Traffic::kDatagram;
}

bool surely_has_method(std::span<const std::string> methods, const Request& request) {
  if (methods.empty()) return true;
  if (!request.is_websocket && request.method == kWebSocketMethod) return false;
  const std::string_view method = request.is_websocket ? kWebSocketMethod : std::string_view{request.method};
  return std::ranges::find(methods, method) != methods.end();
}

// Some servers take "post" for POST.
bool may_have_method(std::span<const std::string> methods, const Request& request) {
  return methods.empty() || std::ranges::any_of(methods, [&](std::string_view method) {
           return equal_but_for_case(method, request.method) ||
                  (request.is_websocket && (method == kWebSocketMethod || method == "GET"));
         });
}

bool names(const Target& target, const Query& query) { return query.name && matches(target, *query.name); }

bool holds(const Target& target, const Query& query) {
  const auto* range = std::get_if<Range>(&target);
  return range != nullptr && query.address && range->contains(*query.address);
}

bool can_be_inspected(const Query& query) {
  return query.traffic == Traffic::kWeb && query.route == Route::kByName;
}

bool denies(const Rule& rule, const Query& query) {
  const auto* range = std::get_if<Range>(&rule.target);
  if (range != nullptr ? !query.address || !may_lead_into(*range, *query.address)
                       : !names(rule.target, query)) {
    return false;
  }
  if (query.traffic == Traffic::kLookup) {
    return rule.protocol == Protocol::kAny && rule.ports.empty() && !is_narrow(rule);
  }
  if (!has_port(rule.ports, query.port)) return false;
  if (!is_narrow(rule)) return covers(rule.protocol, query.traffic);
  if (!query.request) return query.traffic != Traffic::kDatagram && !can_be_inspected(query);

  const auto may_hold = [&](std::string_view prefix) { return query.request->path.may_be_under(prefix); };
  return may_have_method(rule.methods, *query.request) &&
         (rule.path_prefixes.empty() || std::ranges::any_of(rule.path_prefixes, may_hold));
}

bool allows_address(const Rule& rule, const Query& query) {
  return holds(rule.target, query) && has_port(rule.ports, query.port) &&
         covers(rule.protocol, query.traffic);
}

bool allows(const Rule& rule, const Query& query) {
  if (query.traffic == Traffic::kLookup) return names(rule.target, query);
  if (query.route == Route::kByAddress) return allows_address(rule, query);

  if (!has_port(rule.ports, query.port) || !names(rule.target, query)) return false;
  if (query.traffic != Traffic::kWeb)
    return query.traffic == Traffic::kStream && rule.protocol == Protocol::kTcp;
  if (!covers(rule.protocol, query.traffic)) return false;
  if (!query.request) return true;

  const auto surely_holds = [&](std::string_view prefix) {
    return query.request->path.is_surely_under(prefix);
  };
  return surely_has_method(rule.methods, *query.request) &&
         (rule.path_prefixes.empty() || std::ranges::any_of(rule.path_prefixes, surely_holds));
}

bool denies_a_name(const Policy& policy, uint16_t port) {
  return std::ranges::any_of(policy.rules, [&](const Rule& rule) {
    return !rule.allows && has_name(rule) && has_port(rule.ports, port);
  });
}

bool intercepts(const Policy& policy, const Query& query) {
  const auto exempts = [&](const Exemption& exemption) {
    return (names(exemption.target, query) || holds(exemption.target, query)) &&
           has_port(exemption.ports, query.port);
  };
  return can_be_inspected(query) && policy.intercepts_tls && std::ranges::none_of(policy.exemptions, exempts);
}

void note_narrow_rules(const Policy& policy, const Query& query, Verdict& verdict) {
  for (const Rule& rule : policy.rules) {
    if (!is_narrow(rule) || !has_port(rule.ports, query.port) || !names(rule.target, query)) continue;
    verdict.is_narrow = true;
    if (!rule.path_prefixes.empty()) verdict.has_paths = true;
  }
}

// What one policy says.
struct Finding {
  Access access = Access::kRefused;
  std::string_view rule;
  bool is_wildcard = false;
};

Finding by_default(const Policy& policy, const Query& query) {
  constexpr std::string_view kDefault = "default_action";
  if (query.traffic == Traffic::kDatagram && policy.allows_udp_by_default)
    return {.access = Access::kOpen, .rule = kUdpDefault};
  if (!policy.allows_by_default || query.traffic == Traffic::kDatagram) return {.rule = kDefault};
  if (query.traffic != Traffic::kWeb || !denies_a_name(policy, query.port)) {
    return {.access = Access::kOpen, .rule = kDefault};
  }
  if (!query.name && !query.request) return {.rule = "default_action: no server name"};
  return {.access = intercepts(policy, query) ? Access::kInspected : Access::kOpen, .rule = kDefault};
}

// An address's rule does not allow a name that leads there, but does come before later denials of addresses.
const Rule* find_rule(const Policy& policy, const Query& query) {
  bool address_is_allowed = false;
  for (const Rule& rule : policy.rules) {
    if (!rule.allows) {
      if ((has_name(rule) || !address_is_allowed) && denies(rule, query)) return &rule;
    } else if (allows(rule, query)) {
      return &rule;
    } else if (allows_address(rule, query)) {
      address_is_allowed = true;
    }
  }
  return nullptr;
}

Finding judge(const Policy& policy, const Query& query, bool is_named = false) {
  const Rule* const rule = find_rule(policy, query);
  if (rule == nullptr && is_named) return {.access = Access::kOpen, .rule = "named by the policy"};
  if (rule == nullptr) return by_default(policy, query);
  if (!rule->allows) return {.rule = rule->label};
  if (!has_name(*rule)) return {.access = Access::kOpen, .rule = rule->label};
  const bool is_inspected = rule->protocol != Protocol::kTcp && intercepts(policy, query);
  return {.access = is_inspected ? Access::kInspected : Access::kRelayed,
          .rule = rule->label,
          .is_wildcard = std::holds_alternative<Wildcard>(rule->target)};
}

// Only a rule that is about stand-ins allows one: neither "every name" nor a default opens an address so.
Finding judge_stand_in(const Policy& policy, const Query& by_name) {
  const Rule* const rule = find_rule(policy, by_name);
  if (rule == nullptr || (rule->allows && rule->target == Target{Wildcard{}})) {
    return {.rule = "gateway: no rule is for that stand-in"};
  }
  return judge(policy, by_name);
}

// A rule of one policy cannot be kept on bytes that the other would pass on unread.
void inspect_if_needed(const Grant& grant, const Query& query, Verdict& verdict) {
  if (grant.policy) note_narrow_rules(*grant.policy, query, verdict);
  if (grant.ceiling) note_narrow_rules(*grant.ceiling, query, verdict);
  const HeaderRule* const headers = query.name ? header_rule_for(grant, *query.name, query.port) : nullptr;
  bool has_credential = headers != nullptr && !headers->headers.empty();
  for (const Credential& credential : grant.credentials) {
    if (credential.port != query.port || credential.host != query.name) continue;
    has_credential = true;
    if (credential.path_prefix != "/") verdict.is_narrow = verdict.has_paths = true;
  }
  if (can_be_inspected(query) && (verdict.is_narrow || has_credential)) {
    verdict.access = std::min(verdict.access, Access::kInspected);
  }
}

}  // namespace

Verdict decide(const Platform& platform, const Grant& grant, const Query& query) {
  if (query.address) {
    const auto block = find_block(platform, *query.address, query.address_is_hosts_own);
    if (block) return {.rule = std::string{*block}};
  }
  if (query.route == Route::kByName ? !query.name : !query.address)
    return {.rule = "gateway: no destination"};

  const Finding ceiling = grant.ceiling ? judge(*grant.ceiling, query) : Finding{.access = Access::kOpen};
  if (ceiling.access == Access::kRefused) return {.rule = std::string{"ceiling: "}.append(ceiling.rule)};
  if (!grant.policy) return {.rule = "no policy"};

  // To the platform and the ceiling a stand-in is its address. Only here does it count as a name.
  std::optional<Query> by_name;
  if (StandIn::of(query)) by_name.emplace(query).route = Route::kByName;
  const Finding own =
      by_name ? judge_stand_in(*grant.policy, *by_name) : judge(*grant.policy, query, query.is_intermediary);
  if (own.rule == kUdpDefault && platform.proxy)
    return {.rule = "platform: UDP cannot use the upstream proxy"};
  Verdict verdict{.access = std::min(own.access, ceiling.access), .rule = std::string{own.rule}};
  verdict.is_wildcard = verdict && (own.is_wildcard || ceiling.is_wildcard);
  if (query.traffic != Traffic::kLookup) inspect_if_needed(grant, by_name ? *by_name : query, verdict);
  return verdict;
}

bool matches(const Target& target, const Hostname& name) {
  if (const auto* exact = std::get_if<Hostname>(&target)) return name == *exact;
  const auto* wildcard = std::get_if<Wildcard>(&target);
  return wildcard != nullptr && (!wildcard->parent || name.is_below(*wildcard->parent));
}

bool denies_a_name(const Grant& grant, uint16_t port) {
  return (grant.policy && denies_a_name(*grant.policy, port)) ||
         (grant.ceiling && denies_a_name(*grant.ceiling, port));
}

std::vector<const Credential*> credentials_for(const Grant& grant, const Hostname& host, uint16_t port,
                                               const Request& request) {
  std::vector<const Credential*> found;
  for (const Credential& credential : grant.credentials) {
    if (credential.port == port && credential.host == host &&
        surely_has_method(credential.methods, request) &&
        request.path.is_surely_under(credential.path_prefix) &&
        std::ranges::find(found, credential.header, &Credential::header) == found.end()) {
      found.push_back(&credential);
    }
  }
  return found;
}

const HeaderRule* header_rule_for(const Grant& grant, const Hostname& host, uint16_t port) {
  const auto found = std::ranges::find_if(grant.header_rules,
                                          [&](const HeaderRule& rule) { return matches(rule.target, host); });
  return port == kHeaderRulePort && found != grant.header_rules.end() ? &*found : nullptr;
}

Query query_for(const Socks& socks) {
  if (const auto* name = std::get_if<Hostname>(&socks.host))
    return {.name = *name, .port = socks.port, .is_intermediary = true};
  return {.route = Route::kByAddress,
          .address = std::get<Address>(socks.host),
          .port = socks.port,
          .is_intermediary = true};
}

}  // namespace airlock::egress
