// The half of network.h that shows a policy.
#include <algorithm>

#include "api/e2b/network.h"
#include "api/e2b/placeholders.h"
#include "model/egress/compile.h"
#include "model/egress/spelling.h"

namespace airlock::api::e2b {
namespace {

void add_lists(const egress::Document& document, Json& network) {
  std::vector<std::string> allowed;
  std::vector<std::string> denied;
  if (!document.allows_by_default) denied.emplace_back("0.0.0.0/0");
  const egress::Policy policy = egress::compile(document);
  for (const egress::Rule& rule : policy.rules) {
    const bool is_whole = rule.protocol == egress::Protocol::kAny && rule.ports.empty();
    if (!rule.allows && !is_whole) continue;
    std::vector<std::string>& list = rule.allows ? allowed : denied;
    std::string entry = egress::to_text(rule.target);
    if (std::ranges::count(list, entry) == 0) list.push_back(std::move(entry));
  }
  if (!allowed.empty()) network.add("allowOut", Json::array_of(allowed));
  if (!denied.empty()) network.add("denyOut", Json::array_of(denied));
}

Json rules_json(std::span<const egress::HeaderTemplates> rules) {
  Json all = Json::object();
  for (const egress::HeaderTemplates& rule : rules) {
    Json headers = Json::object();
    for (const auto& [name, value] : rule.headers) headers.add(name, with_placeholders(value));
    Json list = Json::array();
    if (!rule.headers.empty()) list.push(Json::object({{"transform", Json::object({{"headers", headers}})}}));
    all.add(egress::to_text(rule.target), list);
  }
  return all;
}

Json proxy_json(const egress::Socks& socks) {
  Json proxy = Json::object({{"address", egress::to_text(socks.host, socks.port)}});
  if (!socks.username.empty()) proxy.add("username", socks.username);
  if (!socks.tls) return proxy;
  Json tls = Json::object({{"enabled", true}});
  if (socks.tls->server_name) tls.add("serverName", egress::to_text(*socks.tls->server_name));
  return proxy.add("tls", tls);
}

}  // namespace

void describe_egress(const egress::Document& policy, Json& network) {
  add_lists(policy, network);
  if (!policy.header_rules.empty()) network.add("rules", rules_json(policy.header_rules));
  if (policy.resolvers)
    network.add("dnsServers", Json::array_of(*policy.resolvers, std::mem_fn(&egress::Address::text)));
  if (policy.socks) network.add("egressProxy", proxy_json(*policy.socks));
}

std::optional<bool> allows_internet(const egress::Document& policy) {
  if (!policy.allows_by_default && !policy.allow.empty()) return std::nullopt;
  return policy.allows_by_default;
}

}  // namespace airlock::api::e2b
