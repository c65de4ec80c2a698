#include "model/egress/compile.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "base/crypto.h"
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
  if (document.credential_rules.empty()) return {};
  return invalid_field(member_of(field, "network_credential_rules"),
                       "cannot be in a ceiling, which only limits: put them in a sandbox's policy");
}

Policy compile(const Document& document) {
  Policy policy{.allows_by_default = document.allows_by_default,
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
  return policy;
}

std::vector<SecretRef> secrets_of(const Document& document) {
  std::vector<SecretRef> secrets;
  for (const CredentialRule& rule : document.credential_rules) {
    for (const HeaderBinding& binding : rule.bindings) {
      if (std::ranges::find(secrets, binding.secret) == secrets.end()) secrets.push_back(binding.secret);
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

}  // namespace airlock::egress
