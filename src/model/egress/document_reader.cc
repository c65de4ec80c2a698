#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <boost/system/error_code.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"
#include "model/egress/document.h"
#include "model/egress/field.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

namespace json = boost::json;

constexpr size_t kLongestJson = size_t{1} << 20;

Result<uint16_t> read_port(const Field& field) { return field.port(); }
Result<std::string> read_method(const Field& field) { return field.parsed(parse_method); }
Result<std::string> read_path_prefix(const Field& field) { return field.parsed(parse_path_prefix); }

bool belongs_under(std::string_view key, const Target& target) {
  if (std::holds_alternative<Hostname>(target)) return key == "domain";
  if (std::holds_alternative<Wildcard>(target)) return key == "wildcard_domain";
  return key == "cidr" || (key == "ip" && !to_text(target).contains('/'));
}

// What was pasted under the wrong key, or with a scheme, a port or a path, is not guessed at: the error shows
// the entry that it would be.
Result<Target> read_target(const Field& entry, bool can_have_paths) {
  TRY(const std::string_view key, entry.one_of({"domain", "wildcard_domain", "ip", "cidr"}));
  const Field field = entry[key];
  TRY(const std::string_view text, field.text());
  if (key == "wildcard_domain" && text == "*" && (entry["ports"] || entry["port"])) return Wildcard{};
  auto target = parse_typed_target(text);
  if (target && belongs_under(key, *target)) return target;
  if (target && key == "wildcard_domain" && std::holds_alternative<Hostname>(*target)) {
    return field.wrong(fmt::format(R"(must begin with "*.": write "*.{0}" for the names below it, or )"
                                   R"({{"domain":"{0}"}} for that one)",
                                   to_text(*target)));
  }
  const auto pasted = Locator::parse(text);
  if (!pasted) {
    const bool is_for_address = key == "ip" || key == "cidr";
    return field.wrong(is_for_address ? Range::parse(trim(text)).error().message : pasted.error().message);
  }
  Destination meant = pasted->destination();
  if (!can_have_paths) meant = {.target = meant.target, .ports = meant.ports};
  return field.wrong("cannot hold that: write the entry as " + to_json(meant));
}

Result<Destination> read_destination(const Field& field) {
  TRY(field.expect_only(
      {"domain", "wildcard_domain", "ip", "cidr", "protocol", "ports", "methods", "path_prefixes"}));
  TRY(Target target, read_target(field, true));
  Destination destination{.target = std::move(target)};
  if (const Field protocol = field["protocol"]) {
    TRY(const size_t index, protocol.choice(kProtocolNames));
    destination.protocol = static_cast<Protocol>(index);
  }
  TRY(destination.ports, field["ports"].filter(kMostPorts, read_port));
  TRY(destination.methods, field["methods"].filter(kMostMethods, read_method));
  TRY(destination.path_prefixes, field["path_prefixes"].filter(kMostPathPrefixes, read_path_prefix));
  return destination;
}

Result<Destination> read_denial(const Field& field) {
  if (const Field preset = field["preset"]) return preset.wrong("can only allow: deny its hosts by name");
  return read_destination(field);
}

Result<Allowance> read_allowance(const Field& field) {
  if (!field["preset"]) return read_destination(field);
  TRY(field.expect_only({"preset", "repository"}));
  TRY(const size_t index, field["preset"].choice(kPresetNames));
  Preset preset{.name = static_cast<Preset::Name>(index)};
  if (const Field repository = field["repository"]) {
    if (preset.name != Preset::Name::kGithub) return repository.wrong("is only for the preset \"github\"");
    TRY(preset.repository, repository.parsed(parse_repository));
  }
  return preset;
}

Result<Exemption> read_exemption(const Field& field) {
  TRY(field.expect_only({"domain", "wildcard_domain", "ip", "cidr", "port", "ports"}));
  TRY(Target target, read_target(field, false));
  TRY(std::vector<uint16_t> ports, field["ports"].filter(kMostPorts, read_port));
  if (field["port"]) {
    TRY(field.one_of({"port", "ports"}));
    TRY(ports.emplace_back(), field["port"].port());
  }
  return Exemption{.target = std::move(target), .ports = std::move(ports)};
}

Result<SecretRef> read_secret(const Field& binding) {
  TRY(const std::string_view key, binding.one_of({"secret", "credential_reference_id"}));
  TRY(const std::string_view text, binding[key].text());
  if (key == "secret") return std::string{text};
  if (const auto id = Uuid::parse(text)) return *id;
  return binding[key].wrong("must be a secret's id, which is a UUID: its name goes under \"secret\"");
}

Result<HeaderBinding> read_binding(const Field& field) {
  TRY(field.expect_only({"header_name", "secret", "credential_reference_id", "scheme", "username"}));
  HeaderBinding binding{.header = "Authorization"};
  TRY(binding.secret, read_secret(field));
  if (const Field scheme = field["scheme"]) {
    TRY(const size_t index, scheme.choice(kSchemeNames));
    binding.scheme = static_cast<HeaderBinding::Scheme>(index);
  } else if (!field["header_name"]) {
    return field["header_name"].wrong("is required, unless there is a \"scheme\"");
  }
  if (const Field header = field["header_name"]) {
    TRY(binding.header, header.text());
  }
  if (binding.scheme == HeaderBinding::Scheme::kBasic) {
    TRY(binding.username, field["username"].text());
  } else if (field["username"]) {
    return field["username"].wrong("is only for the scheme \"basic\"");
  }
  return binding;
}

Result<Hostname> parse_exact_host(std::string_view text) {
  auto host = Hostname::from_typed(text);
  const auto pasted = Locator::parse(text);
  if (host || !pasted) return host;
  if (!std::holds_alternative<Hostname>(pasted->target)) {
    return fail(Code::kInvalid, "must be one name: a secret goes to no wildcard and no address");
  }
  return fail(Code::kInvalid,
              R"(must be only a name: write {{"exact_host":"{}","port":{},"path_prefix":"{}"}})",
              to_text(pasted->target), pasted->port.value_or(443), pasted->path);
}

Result<CredentialRule> read_credential_rule(const Field& field) {
  TRY(field.expect_only({"rule_id", "destination", "credential_header_bindings", "supported_http_methods"}));
  TRY(const std::string_view id, field["rule_id"].text());
  const Field destination = field["destination"];
  TRY(destination.expect_only({"exact_host", "port", "path_prefix"}));
  TRY(Hostname host, destination["exact_host"].parsed(parse_exact_host));
  CredentialRule rule{.id = std::string{id}, .host = std::move(host)};
  if (const Field port = destination["port"]) {
    TRY(rule.port, port.port());
  }
  if (const Field prefix = destination["path_prefix"]) {
    TRY(rule.path_prefix, read_path_prefix(prefix));
  }
  TRY(rule.methods, field["supported_http_methods"].filter(kMostMethods, read_method));
  TRY(rule.bindings, field["credential_header_bindings"].list(kMostBindings, read_binding));
  return rule;
}

Result<ValuePart> read_value_part(const Field& field) {
  TRY(field.expect_only({"text", "secret"}));
  TRY(const std::string_view key, field.one_of({"text", "secret"}));
  TRY(const std::string_view text, field[key].text());
  return ValuePart{.is_secret = key == "secret", .text = std::string{text}};
}

Result<HeaderTemplates::Header> read_header(const Field& field) {
  TRY(field.expect_only({"name", "value"}));
  HeaderTemplates::Header header;
  TRY(header.name, field["name"].text());
  if (!field["value"]) return field["value"].wrong("is required");
  TRY(header.value, field["value"].list(kMostValueParts, read_value_part));
  return header;
}

Result<HeaderTemplates> read_header_rule(const Field& field) {
  TRY(field.expect_only({"domain", "wildcard_domain", "headers"}));
  TRY(field.one_of({"domain", "wildcard_domain"}));
  TRY(Target target, read_target(field, false));
  TRY(auto headers, field["headers"].list(kMostHeaders, read_header));
  return HeaderTemplates{.target = std::move(target), .headers = std::move(headers)};
}

Result<std::string_view> text_or_empty(const Field& field) { return field ? field.text() : ""; }

Result<Socks> read_socks(const Field& field) {
  TRY(field.expect_only({"address", "username", "password", "tls"}));
  TRY(Socks socks, field["address"].parsed(parse_socks_address));
  TRY(socks.username, text_or_empty(field["username"]));
  TRY(socks.password, text_or_empty(field["password"]));
  const Field tls = field["tls"];
  if (!tls) return socks;
  TRY(tls.expect_only({"server_name", "ca_certificates"}));
  socks.tls = Socks::Tls{};
  if (const Field name = tls["server_name"]) {
    TRY(socks.tls->server_name, name.parsed(parse_host));
  }
  TRY(socks.tls->roots, text_or_empty(tls["ca_certificates"]));
  return socks;
}

Result<Address> read_resolver(const Field& field) { return field.parsed(parse_resolver_address); }

// Whether `field` is `yes` and not `no`. It is required unless it has a `usual` value.
Result<bool> read_switch(const Field& field, std::string_view yes, std::string_view no,
                         std::optional<bool> usual = std::nullopt) {
  if (!field && usual) return *usual;
  TRY(const size_t index, field.choice(std::array{yes, no}));
  return index == 0;
}

// What Airlock adds goes here and not at the top, where a key that is misspelled would be ignored.
Result<Document> read_egress(const Field& field) {
  TRY(field.expect_only({"default_action", "allow", "deny", "udp_default_action", "precedence", "refusals",
                         "resolvers", "socks5_proxy", "header_rules"}));
  Document document;
  TRY(document.allows_by_default, read_switch(field["default_action"], "allow", "deny"));
  TRY(document.allow, field["allow"].list(kMostRules, read_allowance));
  TRY(document.deny, field["deny"].list(kMostRules, read_denial));
  TRY(document.allows_udp_by_default, read_switch(field["udp_default_action"], "allow", "deny", false));
  TRY(document.allow_comes_first, read_switch(field["precedence"], "allow", "deny", false));
  TRY(document.explains_refusals, read_switch(field["refusals"], "explain", "reset", true));
  if (const Field resolvers = field["resolvers"]) {
    TRY(document.resolvers, resolvers.list(kMostResolvers, read_resolver));
  }
  if (const Field socks = field["socks5_proxy"]) {
    TRY(document.socks, read_socks(socks));
  }
  TRY(document.header_rules, field["header_rules"].list(kMostHeaderRules, read_header_rule));
  return document;
}

Result<Document> read_document(std::string_view text, std::string_view name, bool is_stored) {
  const Field whole{nullptr, std::string{name}};
  if (!is_stored && text.size() > kLongestJson)
    return whole.wrong(fmt::format("must be at most {} bytes", kLongestJson));
  boost::system::error_code error;
  const json::value value = json::parse(text, error);
  if (error) return whole.wrong("is not valid JSON: " + error.message());

  const Field root{&value, std::string{name}};
  TRY(root.expect_object());
  if (const Field version = root["version"]) {
    TRY(version.choice(std::array{std::string_view{"v1"}}));
  }
  TRY(Document document, read_egress(root["egress"]));
  if (is_stored) {
    TRY(document.sealed, text_or_empty(root["sealed"]));
  }
  TRY(document.intercepts_tls, read_switch(root["tls_interception"], "on", "off", true));
  TRY(document.exemptions, root["tls_interception_exemptions"].list(kMostRules, read_exemption));
  TRY(document.credential_rules, root["network_credential_rules"].list(kMostBindings, read_credential_rule));
  return document;
}

}  // namespace

Result<Document> parse_document(std::string_view json, std::string_view field) {
  TRY(Document document, read_document(json, field, false));
  TRY(check_document(document, field));
  return document;
}

Result<Document> parse_stored_document(std::string_view json) {
  return read_document(json, "network_policy", true);
}

}  // namespace airlock::egress
