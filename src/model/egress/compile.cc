#include "model/egress/compile.h"

#include <algorithm>
#include <set>
#include <utility>
#include <variant>

#include "base/crypto.h"
#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"
#include "model/egress/presets.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

Rule to_rule(std::string label, bool allows, Destination destination) {
  Rule rule{.label = std::move(label),
            .allows = allows,
            .target = std::move(destination.target),
            .protocol = destination.protocol,
            .ports = std::move(destination.ports),
            .methods = std::move(destination.methods),
            .path_prefixes = std::move(destination.path_prefixes)};
  const bool means_http = allows || !rule.methods.empty() || !rule.path_prefixes.empty();
  if (rule.protocol == Protocol::kAny && means_http && !std::holds_alternative<Range>(rule.target)) {
    rule.protocol = Protocol::kHttp;
  }
  return rule;
}

Result<const Secret*> find_secret(const SecretRef& wanted, std::span<const Secret> secrets,
                                  std::string_view binding) {
  if (const auto* name = std::get_if<std::string>(&wanted)) {
    const auto found = std::ranges::find(secrets, *name, &Secret::name);
    if (found != secrets.end()) return &*found;
    return invalid_field(member_of(binding, "secret"),
                         fmt::format("names no secret: store one with `airlock secret set {}`", *name));
  }
  const auto found = std::ranges::find(secrets, std::get<Uuid>(wanted), &Secret::id);
  if (found != secrets.end()) return &*found;
  return invalid_field(member_of(binding, "credential_reference_id"), "is the id of no secret");
}

Credential to_credential(const CredentialRule& rule, const HeaderBinding& binding,
                         const std::string& secret) {
  Credential credential{.label = rule.id,
                        .host = rule.host,
                        .port = rule.port,
                        .path_prefix = rule.path_prefix,
                        .methods = rule.methods,
                        .header = lowered(binding.header),
                        .value = secret,
                        .masks = {secret}};
  if (binding.scheme == HeaderBinding::Scheme::kBearer) credential.value = "Bearer " + secret;
  if (binding.scheme == HeaderBinding::Scheme::kBasic) {
    credential.masks.push_back(to_base64(binding.username + ':' + secret));
    credential.value = "Basic " + credential.masks.back();
  }
  return credential;
}

// Keeps a grant within one frame, however often its headers repeat a secret.
class Room {
 public:
  Result<> take(size_t bytes) {
    taken_ += bytes;
    if (taken_ <= kMostFilledBytes) return {};
    return invalid_field(
        "network_policy",
        fmt::format("must set at most {} bytes of headers, with their secrets filled in", kMostFilledBytes));
  }

 private:
  size_t taken_ = 0;
};

Result<HeaderRule> fill_in(const HeaderTemplates& templates, std::span<const Secret> secrets, Room& room) {
  HeaderRule rule{.label = "headers for " + to_text(templates.target), .target = templates.target};
  for (const auto& [name, parts] : templates.headers) {
    TRY(room.take(name.size()));
    std::string value;
    for (const auto& [is_secret, text] : parts) {
      const auto secret = is_secret ? std::ranges::find(secrets, text, &Secret::name) : secrets.end();
      if (is_secret && secret == secrets.end()) {
        return invalid_field("network_policy",
                             fmt::format("sets {} for {} from the secret {}, which does not exist", name,
                                         to_text(templates.target), text));
      }
      const std::string& piece = is_secret ? secret->value : text;
      const bool is_new = is_secret && std::ranges::count(rule.masks, piece) == 0;
      TRY(room.take(piece.size() * (is_new ? 2 : 1)));
      if (is_new) rule.masks.push_back(piece);
      value += piece;
    }
    rule.headers.push_back({.name = lowered(name), .value = std::string{trim(value)}});
  }
  return rule;
}

// Of the targets that match a name, the name itself comes first, and then the longest wildcard.
bool fits_more_closely(const HeaderRule& a, const HeaderRule& b) {
  const auto rank = [](const Target& target) {
    return std::pair{std::holds_alternative<Hostname>(target), to_text(target).size()};
  };
  return rank(a.target) > rank(b.target);
}

}  // namespace

Result<> check_secret_name(std::string_view name, std::string_view field) {
  if (!name.empty() && name.size() <= kLongestSecretName && is_word(name.front()) &&
      std::ranges::all_of(name, [](char c) { return is_word(c) || c == '-' || c == '.'; })) {
    return {};
  }
  return invalid_field(field,
                       fmt::format("must be 1 to {} letters, digits, '_', '-' and '.', and not begin with "
                                   "'-' or '.'",
                                   kLongestSecretName));
}

Result<> check_secret_value(std::string_view value, std::string_view field) {
  if (value.empty()) return invalid_field(field, "must not be empty");
  TRY(check_text(field, value, kLongestSecret));
  if (value.contains('\n') || value.contains('\r')) {
    return invalid_field(field, "must be one line, with no line break at its end: it is sent in a header");
  }
  if (std::ranges::any_of(value, is_control)) {
    return invalid_field(field, "must not contain a control character: it is sent in a header");
  }
  if (value.starts_with(' ') || value.ends_with(' ')) {
    return invalid_field(field, "must not begin or end with a space: a header would lose it");
  }
  return {};
}

Result<> check_ceiling(const Document& document, std::string_view field) {
  for (const auto& [is_there, key] :
       {std::pair{!document.credential_rules.empty(), "network_credential_rules"},
        {!document.header_rules.empty(), "egress.header_rules"},
        {document.socks.has_value(), "egress.socks5_proxy"},
        {document.resolvers.has_value(), "egress.resolvers"},
        {!document.explains_refusals, "egress.refusals"}}) {
    if (!is_there) continue;
    return invalid_field(member_of(field, key),
                         "cannot be in a ceiling, which only limits: put them in a sandbox's policy");
  }
  return {};
}

Policy compile(const Document& document) {
  Policy policy{.allows_by_default = document.allows_by_default,
                .allows_udp_by_default = document.allows_udp_by_default,
                .intercepts_tls = document.intercepts_tls,
                .exemptions = document.exemptions};
  for (size_t i = 0; i < document.deny.size(); ++i) {
    policy.rules.push_back(to_rule(item_of("egress.deny", i), false, document.deny[i]));
  }
  for (size_t i = 0; i < document.allow.size(); ++i) {
    if (const auto* preset = std::get_if<Preset>(&document.allow[i])) {
      for (Destination& destination : destinations_of(*preset)) {
        policy.rules.push_back(to_rule("preset " + to_text(*preset), true, std::move(destination)));
      }
    } else {
      policy.rules.push_back(
          to_rule(item_of("egress.allow", i), true, std::get<Destination>(document.allow[i])));
    }
  }
  if (document.allow_comes_first)
    std::ranges::rotate(policy.rules, std::ranges::find(policy.rules, true, &Rule::allows));
  return policy;
}

std::vector<SecretRef> secrets_of(const Document& document) {
  std::vector<SecretRef> secrets;
  std::set<SecretRef> seen;
  const auto note = [&](const SecretRef& secret) {
    if (seen.insert(secret).second) secrets.push_back(secret);
  };
  for (const CredentialRule& rule : document.credential_rules) {
    for (const HeaderBinding& binding : rule.bindings) note(binding.secret);
  }
  for (const HeaderTemplates& rule : document.header_rules) {
    for (const auto& [name, parts] : rule.headers) {
      for (const ValuePart& part : parts) {
        if (part.is_secret) note(part.text);
      }
    }
  }
  return secrets;
}

Result<std::vector<Credential>> compile_credentials(const Document& document, std::span<const Secret> secrets,
                                                    std::string_view field) {
  std::vector<Credential> credentials;
  for (size_t i = 0; i < document.credential_rules.size(); ++i) {
    const CredentialRule& rule = document.credential_rules[i];
    const std::string bindings =
        member_of(item_of(member_of(field, "network_credential_rules"), i), "credential_header_bindings");
    for (size_t j = 0; j < rule.bindings.size(); ++j) {
      TRY(const Secret* secret, find_secret(rule.bindings[j].secret, secrets, item_of(bindings, j)));
      credentials.push_back(to_credential(rule, rule.bindings[j], secret->value));
    }
  }
  return credentials;
}

Result<Grant> compile_grant(const Document& document, std::span<const Secret> secrets) {
  constexpr uint16_t kDnsPort = 53;
  Grant grant{
      .policy = compile(document), .socks = document.socks, .explains_refusals = document.explains_refusals};
  TRY(grant.credentials, compile_credentials(document, secrets));
  if (document.resolvers) {
    grant.resolvers.emplace();
    for (const Address& address : *document.resolvers)
      grant.resolvers->push_back({.address = address, .port = kDnsPort});
  }
  if (document.header_rules.empty() && !document.socks) return grant;

  Room room;
  if (document.socks && document.socks->tls) TRY(room.take(document.socks->tls->roots.size()));
  for (const Credential& credential : grant.credentials) {
    TRY(room.take(credential.value.size()));
    for (const std::string& mask : credential.masks) TRY(room.take(mask.size()));
  }
  for (const HeaderTemplates& templates : document.header_rules) {
    TRY(HeaderRule rule, fill_in(templates, secrets, room));
    grant.header_rules.push_back(std::move(rule));
  }
  std::ranges::sort(grant.header_rules, fits_more_closely);
  return grant;
}

}  // namespace airlock::egress
