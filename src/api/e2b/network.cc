#include "api/e2b/network.h"

#include <algorithm>
#include <utility>

#include "api/e2b/placeholders.h"
#include "base/text.h"
#include "model/egress/ascii.h"
#include "model/egress/enforceable.h"
#include "model/egress/spelling.h"

namespace airlock::api::e2b {
namespace {

using egress::Destination;
using egress::Document;
using egress::HeaderTemplates;
using egress::Range;
using egress::Target;

constexpr size_t kLongestRuleKey = 128;
constexpr size_t kLongestHeaderName = 64;
constexpr size_t kLongestShownKey = 128;

// E2B's "all traffic", which it spells as all of IPv4.
Target all_traffic() { return *Range::parse("0.0.0.0/0"); }

bool is_name(const Target& target) { return !std::holds_alternative<Range>(target); }

// A place among the options, which an error names.
struct Option {
  explicit operator bool() const { return static_cast<bool>(json); }
  Failure wrong(std::string_view problem) const { return invalid_field(name, problem); }

  Option operator[](std::string_view key) const { return member(key, json[key]); }
  Option member(std::string_view key, JsonView value) const {
    return {.json = value, .name = egress::member_of(name, printable(key.substr(0, kLongestShownKey)))};
  }

  // These take null for one that is empty.
  Result<> expect_object(size_t most = SIZE_MAX) const {
    if (json && json.type() != JsonView::Type::kObject) return wrong("must be an object");
    if (json.members().size() > most) return wrong(fmt::format("must have at most {} entries", most));
    return {};
  }

  Result<> expect_only(std::initializer_list<std::string_view> keys) const {
    TRY(expect_object());
    for (const auto& [key, value] : json.members()) {
      if (value && std::ranges::count(keys, key) == 0) return member(key, value).wrong("is not supported");
    }
    return {};
  }

  Result<std::vector<Option>> items(size_t most) const {
    if (json && json.type() != JsonView::Type::kArray) return wrong("must be an array");
    const std::vector<JsonView> values = json.items();
    if (values.size() > most) return wrong(fmt::format("must have at most {} entries", most));
    std::vector<Option> all;
    all.reserve(values.size());
    for (const JsonView value : values)
      all.push_back({.json = value, .name = egress::item_of(name, all.size())});
    return all;
  }

  Result<std::string> text() const {
    if (json && !json.string()) return wrong("must be a string");
    return json.text();
  }

  Result<bool> flag(bool usual) const {
    if (json && !json.boolean().has_value()) return wrong("must be true or false");
    return json.boolean().value_or(usual);
  }

  template <typename T>
  Result<T> parsed(Result<T> (*parse)(std::string_view)) const {
    TRY(const std::string written, text());
    return egress::blame(name, parse(written));
  }

  template <typename T>
  Result<std::vector<T>> each_parsed(size_t most, Result<T> (*parse)(std::string_view)) const {
    TRY(const std::vector<Option> all, items(most));
    std::vector<T> values;
    for (const Option& item : all) {
      TRY(T value, item.parsed(parse));
      if (std::ranges::count(values, value) == 0) values.push_back(std::move(value));
    }
    return values;
  }

  JsonView json;
  std::string name;
};

Result<Target> parse_allowed(std::string_view text) {
  text = trim(text);
  if (text == "*") return egress::Wildcard{};
  if (const auto range = Range::parse_loosely(text)) return *range;
  return egress::parse_typed_target(text);
}

Result<Target> parse_denied(std::string_view text) {
  if (const auto range = Range::parse_loosely(trim(text))) return *range;
  return fail(Code::kInvalid,
              "must be an IP address or a CIDR block: to keep a sandbox from a domain, deny 0.0.0.0/0 and "
              "list what it needs in allowOut");
}

// Fills in what is allowed and what is denied.
Result<> read_lists(const Option& network, bool has_internet, Egress& result) {
  TRY(const auto allowed, network["allowOut"].each_parsed(egress::kMostRules, parse_allowed));
  TRY(auto denied, network["denyOut"].each_parsed(egress::kMostRules - 2, parse_denied));
  const bool denies_all = std::erase(denied, all_traffic()) > 0 || !has_internet;
  const bool allows_all = std::ranges::count(allowed, all_traffic()) > 0;
  if (!denies_all && std::ranges::any_of(allowed, is_name)) {
    return network["allowOut"].wrong(
        "has a domain, and so needs 0.0.0.0/0 (all traffic) in denyOut: by itself it restricts nothing");
  }

  Document& policy = result.policy;
  policy.allows_by_default = !denies_all || allows_all;
  for (const Target& target : allowed) {
    Destination destination{.target = target};
    if (is_name(target)) destination.ports = {80, 443};
    policy.allow.emplace_back(std::move(destination));
  }
  if (denies_all && allows_all) denied.insert(denied.begin(), all_traffic());  // So that Detail has it.
  for (const Target& target : denied) policy.deny.push_back({.target = target});
  // The gateway can dial IPv6, and would else reach there a site whose IPv4 addresses are all denied.
  if (!denies_all && !denied.empty())
    policy.deny.push_back({.target = *Range::parse("::/0"), .protocol = egress::Protocol::kTcp});

  if (allows_all) {
    result.warnings.emplace_back("allowOut restricts nothing: it has 0.0.0.0/0, which wins over denyOut");
  } else if (network["allowOut"] && !denies_all) {
    result.warnings.emplace_back(
        "allowOut restricts nothing: all that denyOut does not list is allowed too. To allow only allowOut, "
        "add 0.0.0.0/0 to denyOut");
  }
  return {};
}

Result<std::vector<HeaderTemplates::Header>> read_headers(const Option& headers) {
  TRY(headers.expect_object(egress::kMostHeaders));
  std::vector<HeaderTemplates::Header> all;
  for (const auto& [name, value] : headers.json.members()) {
    const Option header = headers.member(name, value);
    if (name.size() > kLongestHeaderName)
      return header.wrong(fmt::format("must have a name of at most {} bytes", kLongestHeaderName));
    TRY(egress::blame(header.name, egress::check_header_name(name)));
    const auto is_namesake = [&](const auto& other) { return egress::equal_but_for_case(other.name, name); };
    if (std::ranges::any_of(all, is_namesake)) return header.wrong("is set twice");
    if (!value.string() || value.string()->size() > egress::kLongestHeaderValue)
      return header.wrong(fmt::format("must be a string of at most {} bytes", egress::kLongestHeaderValue));
    TRY(auto parts, header.parsed(parse_placeholders));
    TRY(egress::blame(header.name, egress::check_header_value(parts)));
    all.push_back({.name = std::string{name}, .value = std::move(parts)});
  }
  return all;
}

Result<HeaderTemplates> read_rule(std::string_view key, const Option& list) {
  auto target = egress::parse_typed_target(key);
  if (key.size() > kLongestRuleKey || !target || !is_name(*target)) {
    return list.wrong(
        fmt::format("must be for a domain such as api.example.com or *.example.com, of at most "
                    "{} characters",
                    kLongestRuleKey));
  }
  HeaderTemplates templates{.target = *std::move(target)};
  TRY(const std::vector<Option> rules, list.items(1));
  for (const Option& rule : rules) {
    TRY(rule.expect_only({"transform"}));
    TRY(rule["transform"].expect_only({"headers"}));
    TRY(templates.headers, read_headers(rule["transform"]["headers"]));
  }
  return templates;
}

bool allows_some_of(const Document& policy, const Target& names) {
  return policy.allows_by_default || std::ranges::any_of(policy.allow, [&](const egress::Allowance& each) {
           return egress::overlap(std::get<Destination>(each).target, names);
         });
}

// A rule for a domain that is not allowed is accepted, as callers keep their rules while they close allowOut.
Result<> read_rules(const Option& rules, Egress& result) {
  TRY(rules.expect_object(egress::kMostHeaderRules));
  auto& all = result.policy.header_rules;
  for (const auto& [key, value] : rules.json.members()) {
    const Option list = rules.member(key, value);
    TRY(HeaderTemplates rule, read_rule(key, list));
    if (std::ranges::count(all, rule.target, &HeaderTemplates::target) > 0)
      return list.wrong("is for the same domain as another rule");
    if (!rule.headers.empty() && !allows_some_of(result.policy, rule.target)) {
      result.warnings.push_back(fmt::format("the rule for {} has no effect until allowOut has that domain",
                                            egress::to_text(rule.target)));
    }
    all.push_back(std::move(rule));
  }
  return {};
}

Result<> read_resolvers(const Option& servers, Egress& result) {
  if (!servers) return {};
  TRY(auto addresses, servers.each_parsed(egress::kMostResolvers, egress::parse_resolver_address));
  const bool allows_a_domain = std::ranges::any_of(result.policy.allow, [](const egress::Allowance& each) {
    return is_name(std::get<Destination>(each).target);
  });
  if (addresses.empty() && !allows_a_domain && result.policy.allows_by_default) {
    result.warnings.emplace_back("dnsServers restricts nothing unless allowOut has a domain");
  } else {
    result.policy.resolvers = std::move(addresses);
  }
  return {};
}

Result<std::optional<egress::Socks::Tls>> read_proxy_tls(const Option& option) {
  if (!option) return std::nullopt;
  TRY(option.expect_only({"enabled", "serverName", "caCert"}));
  if (!option["enabled"]) return option["enabled"].wrong("is required");
  TRY(const bool enabled, option["enabled"].flag(false));
  egress::Socks::Tls tls;
  TRY(tls.roots, option["caCert"].text());
  TRY(const std::string name, option["serverName"].text());
  if (!name.empty()) {
    TRY(tls.server_name, option["serverName"].parsed(egress::parse_host));
  }
  if (enabled) return tls;
  if (tls != egress::Socks::Tls{}) return option.wrong("is not enabled, and so can have no other field");
  return std::nullopt;
}

Result<std::optional<egress::Socks>> read_proxy(const Option& proxy) {
  if (!proxy) return std::nullopt;
  TRY(proxy.expect_only({"address", "username", "password", "tls"}));
  TRY(egress::Socks socks, proxy["address"].parsed(egress::parse_socks_address));
  TRY(socks.username, proxy["username"].text());
  TRY(socks.password, proxy["password"].text());
  TRY(socks.tls, read_proxy_tls(proxy["tls"]));
  TRY(egress::blame(proxy.name, egress::check_socks(socks)));
  return socks;
}

}  // namespace

Result<Egress> read_egress(JsonView network, JsonView allow_internet_access) {
  const Option options{.json = network, .name = "network"};
  TRY(options.expect_only({"allowOut", "denyOut", "rules", "dnsServers", "egressProxy",
                           "allow_internet_access", "allowPublicTraffic", "maskRequestHost", "httpsPorts",
                           "exposeLocalhostPorts"}));
  const Option beside{.json = allow_internet_access, .name = "allow_internet_access"};
  TRY(const bool is_open_beside, beside.flag(true));
  TRY(const bool is_open_within, options["allow_internet_access"].flag(true));

  Egress result{.policy = {.allow_comes_first = true, .explains_refusals = false}};
  Document& policy = result.policy;
  TRY(read_lists(options, is_open_beside && is_open_within, result));
  TRY(read_rules(options["rules"], result));
  TRY(read_resolvers(options["dnsServers"], result));
  TRY(policy.socks, read_proxy(options["egressProxy"]));
  // UDP cannot go through the proxy, so with one it needs an address in allowOut.
  policy.allows_udp_by_default = policy.allows_by_default && !policy.socks;
  TRY(egress::check_document(policy, "network"));
  return result;
}

}  // namespace airlock::api::e2b
