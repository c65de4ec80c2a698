#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "model/checks.h"
#include "model/egress/document.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

std::string json(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += is_control(c) ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

std::string json(uint16_t port) { return std::to_string(port); }
std::string json(const Destination& destination);
std::string json(const Allowance& allowance);
std::string json(const Exemption& exemption);
std::string json(const HeaderBinding& binding);
std::string json(const CredentialRule& rule);
std::string json(const Address& address) { return json(address.text()); }
std::string json(const ValuePart& part);
std::string json(const HeaderTemplates::Header& header);
std::string json(const HeaderTemplates& rule);
std::string json(const Socks& socks);

template <typename Item>
std::string json(const std::vector<Item>& items) {
  std::string all;
  for (const Item& item : items) all.append(all.empty() ? "" : ",").append(json(item));
  return '[' + all + ']';
}

class Object {
 public:
  Object& add(std::string_view key, const auto& value) { return add_json(key, json(value)); }
  Object& add_unless_empty(std::string_view key, const auto& value) {
    return value.empty() ? *this : add(key, value);
  }

  Object& add_json(std::string_view key, std::string_view value) {
    members_ += fmt::format("{}\"{}\":{}", members_.empty() ? "" : ",", key, value);
    return *this;
  }

  Object& add_target(const Target& target) {
    const std::string written = to_text(target);
    if (std::holds_alternative<Range>(target)) return add(written.contains('/') ? "cidr" : "ip", written);
    return add(std::holds_alternative<Wildcard>(target) ? "wildcard_domain" : "domain", written);
  }

  std::string text() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

std::string json(const Destination& destination) {
  return Object{}
      .add_target(destination.target)
      .add_unless_empty("protocol", kProtocolNames.at(std::to_underlying(destination.protocol)))
      .add_unless_empty("ports", destination.ports)
      .add_unless_empty("methods", destination.methods)
      .add_unless_empty("path_prefixes", destination.path_prefixes)
      .text();
}

std::string json(const Allowance& allowance) {
  const auto* preset = std::get_if<Preset>(&allowance);
  if (preset == nullptr) return json(std::get<Destination>(allowance));
  return Object{}
      .add("preset", kPresetNames.at(std::to_underlying(preset->name)))
      .add_unless_empty("repository", preset->repository)
      .text();
}

std::string json(const Exemption& exemption) {
  Object object;
  object.add_target(exemption.target);
  if (exemption.ports.size() == 1) return object.add("port", exemption.ports.front()).text();
  return object.add_unless_empty("ports", exemption.ports).text();
}

std::string json(const HeaderBinding& binding) {
  Object object;
  object.add("header_name", binding.header);
  if (const auto* id = std::get_if<Uuid>(&binding.secret)) {
    object.add("credential_reference_id", id->text());
  } else {
    object.add("secret", std::get<std::string>(binding.secret));
  }
  object.add_unless_empty("scheme", kSchemeNames.at(std::to_underlying(binding.scheme)));
  if (binding.scheme == HeaderBinding::Scheme::kBasic) object.add("username", binding.username);
  return object.text();
}

std::string json(const CredentialRule& rule) {
  Object destination;
  destination.add("exact_host", rule.host.text()).add("port", rule.port);
  if (rule.path_prefix != "/") destination.add("path_prefix", rule.path_prefix);
  return Object{}
      .add("rule_id", rule.id)
      .add_json("destination", destination.text())
      .add("credential_header_bindings", rule.bindings)
      .add_unless_empty("supported_http_methods", rule.methods)
      .text();
}

std::string json(const ValuePart& part) {
  return Object{}.add(part.is_secret ? "secret" : "text", part.text).text();
}

std::string json(const HeaderTemplates::Header& header) {
  return Object{}.add("name", header.name).add("value", header.value).text();
}

std::string json(const HeaderTemplates& rule) {
  return Object{}.add_target(rule.target).add("headers", rule.headers).text();
}

std::string json(const Socks& socks) {
  Object object;
  object.add("address", to_text(socks.host, socks.port))
      .add_unless_empty("username", socks.username)
      .add_unless_empty("password", socks.password);
  if (!socks.tls) return object.text();
  Object tls;
  if (socks.tls->server_name) tls.add("server_name", to_text(*socks.tls->server_name));
  return object.add_json("tls", tls.add_unless_empty("ca_certificates", socks.tls->roots).text()).text();
}

}  // namespace

std::string to_json(const Destination& destination) { return json(destination); }

std::string to_json(const Document& document) {
  Object egress;
  egress.add("default_action", document.allows_by_default ? "allow" : "deny")
      .add("allow", document.allow)
      .add("deny", document.deny);
  // These are written only if they are used, so that a policy without them keeps its text and its ETag.
  if (document.allows_udp_by_default) egress.add("udp_default_action", "allow");
  if (document.allow_comes_first) egress.add("precedence", "allow");
  if (!document.explains_refusals) egress.add("refusals", "reset");
  if (document.resolvers) egress.add("resolvers", *document.resolvers);
  if (document.socks) egress.add("socks5_proxy", *document.socks);
  egress.add_unless_empty("header_rules", document.header_rules);
  return Object{}
      .add("version", "v1")
      .add_json("egress", egress.text())
      .add("tls_interception", document.intercepts_tls ? "on" : "off")
      .add("tls_interception_exemptions", document.exemptions)
      .add("network_credential_rules", document.credential_rules)
      .add_unless_empty("sealed", document.sealed)
      .text();
}

std::string to_public_json(Document document) {
  if (document.socks) document.socks->password.clear();
  document.sealed.clear();
  return to_json(document);
}

}  // namespace airlock::egress
