// A credential rule takes effect, or its document is refused.
#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"
#include "model/egress/compile.h"
#include "model/egress/decide.h"
#include "model/egress/enforceable.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

constexpr size_t kLongestId = 160;
constexpr size_t kLongestUsername = 128;

Result<> check_bindings(const std::vector<HeaderBinding>& bindings, std::string_view field) {
  if (bindings.empty()) return invalid_field(field, "must have at least one header");
  for (size_t i = 0; i < bindings.size(); ++i) {
    const HeaderBinding& binding = bindings[i];
    const std::string place = item_of(field, i);
    TRY(blame(member_of(place, "header_name"), check_header_name(binding.header)));
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (equal_but_for_case(bindings[earlier].header, binding.header)) {
        return invalid_field(member_of(place, "header_name"), "is bound twice in one rule");
      }
    }
    if (const auto* name = std::get_if<std::string>(&binding.secret)) {
      TRY(check_secret_name(*name, member_of(place, "secret")));
    }
    const std::string& user = binding.username;
    if (user.size() > kLongestUsername || user.contains(':') || printable(user) != user) {
      return invalid_field(member_of(place, "username"),
                           fmt::format("must be at most {} bytes of text, without a ':'", kLongestUsername));
    }
  }
  return {};
}

// Requests that are alike. No methods means any.
struct Scope {
  std::string prefix;
  std::vector<std::string> methods;

  bool operator==(const Scope&) const = default;
};

// The prefix of the paths that are under both.
std::optional<std::string> common_prefix(std::string_view a, std::string_view b) {
  if (a == "/" || b == "/") return std::string{a == "/" ? b : a};
  const auto left = split(a.substr(1), '/');
  const auto right = split(b.substr(1), '/');
  std::string both;
  for (size_t i = 0; i < std::max(left.size(), right.size()); ++i) {
    const std::string_view one = i < left.size() ? left[i] : "*";
    const std::string_view other = i < right.size() ? right[i] : "*";
    if (one != other && one != "*" && other != "*") return std::nullopt;
    both.append("/").append(one == "*" ? other : one);
  }
  return both;
}

// The search for a request that passes gives up past these, so that no document can make it long.
constexpr size_t kMostScopes = 16;
constexpr size_t kMostTries = 64;

void add_common_scopes(std::vector<Scope>& found, const Scope& scope, const Rule& rule) {
  std::vector<std::string> methods = scope.methods.empty() ? rule.methods : scope.methods;
  if (!rule.methods.empty()) {
    std::erase_if(methods, [&](const auto& each) { return std::ranges::count(rule.methods, each) == 0; });
    if (methods.empty()) return;
  }
  for (size_t i = 0; i < std::max<size_t>(rule.path_prefixes.size(), 1) && found.size() < kMostScopes; ++i) {
    auto prefix =
        rule.path_prefixes.empty() ? scope.prefix : common_prefix(scope.prefix, rule.path_prefixes[i]);
    if (!prefix) continue;
    Scope common{.prefix = *std::move(prefix), .methods = methods};
    if (std::ranges::find(found, common) == found.end()) found.push_back(std::move(common));
  }
}

bool is_for(const Rule& rule, const CredentialRule& credential) {
  return matches(rule.target, credential.host) &&
         (rule.ports.empty() || std::ranges::count(rule.ports, credential.port) > 0);
}

// What is left of `scopes` within what `policy` allows, before its denials.
std::vector<Scope> narrowed(std::vector<Scope> scopes, const Policy& policy,
                            const CredentialRule& credential) {
  if (policy.allows_by_default) return scopes;
  std::vector<Scope> found;
  for (const Rule& rule : policy.rules) {
    if (!rule.allows || !is_for(rule, credential)) continue;
    for (const Scope& scope : scopes) add_common_scopes(found, scope, rule);
  }
  return found;
}

// Puts examples to decide() itself. A prefix is its own best example: a denial that has it has all below it.
Result<> check_some_request_passes(const Grant& grant, const CredentialRule& credential) {
  Query query{.traffic = Traffic::kWeb, .name = credential.host, .port = credential.port};
  const std::string where = fmt::format("{}:{}", credential.host.text(), credential.port);
  if (const Verdict verdict = decide({}, grant, query); !verdict) {
    return fail(Code::kInvalid,
                "could never be used: {} is refused ({}). A credential allows nothing by itself", where,
                verdict.rule);
  }

  std::vector<Scope> scopes{{.prefix = credential.path_prefix, .methods = credential.methods}};
  scopes = narrowed(std::move(scopes), *grant.policy, credential);
  if (grant.ceiling) scopes = narrowed(std::move(scopes), *grant.ceiling, credential);
  size_t tries = 0;
  for (Scope& scope : scopes) {
    if (scope.methods.empty()) scope.methods = {"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"};
    const auto path = RequestPath::parse(scope.prefix);
    for (const std::string& method : scope.methods) {
      if (!path || ++tries > kMostTries) break;
      const bool is_websocket = method == kWebSocketMethod;
      query.request =
          Request{.method = is_websocket ? "GET" : method, .path = *path, .is_websocket = is_websocket};
      if (decide({}, grant, query)) return {};
    }
  }
  return fail(Code::kInvalid, "could never be used: {} allows none of its methods under {}{}",
              grant.ceiling ? "the policy, under the ceiling," : "the policy", where, credential.path_prefix);
}

Result<> check_id(const std::vector<CredentialRule>& rules, size_t index) {
  const std::string& id = rules[index].id;
  const auto is_printable = [](char c) { return is_ascii(c) && !is_control(c); };
  if (id.empty() || id.size() > kLongestId || !std::ranges::all_of(id, is_printable)) {
    return fail(Code::kInvalid, "must be 1 to {} printable ASCII characters", kLongestId);
  }
  if (&*std::ranges::find(rules, id, &CredentialRule::id) != &rules[index]) {
    return fail(Code::kInvalid, "is also that of an earlier rule");
  }
  return {};
}

}  // namespace

Result<> check_credential_rules(const Document& document, const Policy& policy, std::string_view field) {
  const auto& rules = document.credential_rules;
  if (rules.empty()) return {};
  const std::string list = member_of(field, "network_credential_rules");
  const Grant grant{.policy = policy};
  size_t bindings = 0;
  for (size_t i = 0; i < rules.size(); ++i) {
    bindings += rules[i].bindings.size();
    if (bindings > kMostBindings) {
      return invalid_field(list, fmt::format("must bind at most {} headers in all", kMostBindings));
    }
    const std::string place = item_of(list, i);
    TRY(blame(member_of(place, "rule_id"), check_id(rules, i)));
    TRY(check_bindings(rules[i].bindings, member_of(place, "credential_header_bindings")));
    TRY(blame(place, check_is_terminated(policy, rules[i].host, rules[i].port)));
    TRY(blame(place, check_some_request_passes(grant, rules[i])));
  }
  return {};
}

Result<> check_credentials_pass(const Document& document, const Policy& ceiling, std::string_view field) {
  if (document.credential_rules.empty()) return {};
  const Grant grant{.policy = compile(document), .ceiling = ceiling};
  for (size_t i = 0; i < document.credential_rules.size(); ++i) {
    TRY(blame(item_of(member_of(field, "network_credential_rules"), i),
              check_some_request_passes(grant, document.credential_rules[i])));
  }
  return {};
}

}  // namespace airlock::egress
