#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <boost/system/error_code.hpp>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"
#include "model/egress/document.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

namespace json = boost::json;

constexpr size_t kLongestJson = size_t{1} << 20;
constexpr size_t kLongestShownKey = 64;

using Words = std::initializer_list<std::string_view>;

std::string listed(std::span<const std::string_view> words) {
  std::string list;
  for (const std::string_view word : words) {
    if (!word.empty()) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", word);
  }
  return list;
}

// A place in the document, which an error names. Null is the same as absent.
class Field {
 public:
  Field(const json::value* value, std::string name)
      : value_{value != nullptr && !value->is_null() ? value : nullptr}, name_{std::move(name)} {}

  explicit operator bool() const { return value_ != nullptr; }
  Failure wrong(std::string_view problem) const {
    return invalid_field(name_.empty() ? "the policy" : name_, problem);
  }

  Field operator[](std::string_view key) const {
    return {is_object() ? value_->get_object().if_contains(key) : nullptr, member_of(name_, key)};
  }

  Result<> expect_object() const {
    if (is_object()) return {};
    return wrong(*this ? "must be an object" : "is required");
  }

  // A key that was misspelled would otherwise leave a rule wider than it was meant to be.
  Result<> expect_only(Words keys) const {
    TRY(expect_object());
    for (const auto& member : value_->get_object()) {
      const std::string_view key = member.key();
      if (member.value().is_null() || std::ranges::find(keys, key) != keys.end()) continue;
      return (*this)[printable(key.substr(0, kLongestShownKey))].wrong("is unknown: the keys here are " +
                                                                       listed(keys));
    }
    return {};
  }

  // The one of `keys` that is there.
  Result<std::string_view> one_of(Words keys) const {
    const auto is_there = [&](std::string_view key) { return static_cast<bool>((*this)[key]); };
    if (std::ranges::count_if(keys, is_there) != 1) return wrong("must have exactly one of " + listed(keys));
    return *std::ranges::find_if(keys, is_there);
  }

  Result<std::string_view> text() const {
    if (*this && value_->is_string()) return std::string_view{value_->get_string()};
    return wrong(*this ? "must be a string" : "is required");
  }

  template <typename T>
  Result<T> parsed(Result<T> (*parse)(std::string_view)) const {
    TRY(const std::string_view written, text());
    return blame(name_, parse(written));
  }

  // Its place in `words`.
  Result<size_t> choice(std::span<const std::string_view> words) const {
    const auto written = text();
    const auto found = written && !written->empty() ? std::ranges::find(words, *written) : words.end();
    if (found != words.end()) return static_cast<size_t>(found - words.begin());
    return wrong(fmt::format("{} one of {}", *this ? "must be" : "is required:", listed(words)));
  }

  Result<uint16_t> port() const {
    const int64_t* number = *this ? value_->if_int64() : nullptr;
    if (number == nullptr || *number < 1 || *number > 65535) return wrong("must be a number from 1 to 65535");
    return static_cast<uint16_t>(*number);
  }

  template <typename T>
  Result<std::vector<T>> list(size_t most, Result<T> (*read)(const Field&)) const {
    std::vector<T> items;
    if (!*this) return items;
    if (!value_->is_array()) return wrong("must be an array");
    if (value_->get_array().size() > most) return wrong(fmt::format("must have at most {} entries", most));
    for (const json::value& value : value_->get_array()) {
      TRY(T item, read({&value, item_of(name_, items.size())}));
      items.push_back(std::move(item));
    }
    return items;
  }

  // A list that limits a rule. An empty one could be meant as nothing or as everything.
  template <typename T>
  Result<std::vector<T>> filter(size_t most, Result<T> (*read)(const Field&)) const {
    TRY(std::vector<T> items, list(most, read));
    if (*this && items.empty()) return wrong("must not be empty: leave it out to match any");
    std::vector<T> distinct;
    for (T& item : items) {
      if (std::ranges::find(distinct, item) == distinct.end()) distinct.push_back(std::move(item));
    }
    return distinct;
  }

 private:
  bool is_object() const { return *this && value_->is_object(); }

  const json::value* value_;
  std::string name_;
};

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

// Whether `field` is `yes` and not `no`.
Result<bool> read_switch(const Field& field, std::string_view yes, std::string_view no) {
  TRY(const size_t index, field.choice(std::array{yes, no}));
  return index == 0;
}

Result<Document> read_document(std::string_view text, std::string_view name) {
  const Field whole{nullptr, std::string{name}};
  if (text.size() > kLongestJson) return whole.wrong(fmt::format("must be at most {} bytes", kLongestJson));
  boost::system::error_code error;
  const json::value value = json::parse(text, error);
  if (error) return whole.wrong("is not valid JSON: " + error.message());

  const Field root{&value, std::string{name}};
  TRY(root.expect_object());
  if (const Field version = root["version"]) {
    TRY(version.choice(std::array{std::string_view{"v1"}}));
  }
  const Field egress = root["egress"];
  TRY(egress.expect_only({"default_action", "allow", "deny"}));
  Document document;
  TRY(document.allows_by_default, read_switch(egress["default_action"], "allow", "deny"));
  TRY(document.allow, egress["allow"].list(kMostRules, read_allowance));
  TRY(document.deny, egress["deny"].list(kMostRules, read_denial));
  if (const Field interception = root["tls_interception"]) {
    TRY(document.intercepts_tls, read_switch(interception, "on", "off"));
  }
  TRY(document.exemptions, root["tls_interception_exemptions"].list(kMostRules, read_exemption));
  TRY(document.credential_rules, root["network_credential_rules"].list(kMostBindings, read_credential_rule));
  return document;
}

}  // namespace

Result<Document> parse_document(std::string_view json, std::string_view field) {
  TRY(Document document, read_document(json, field));
  TRY(check_document(document, field));
  return document;
}

Result<Document> parse_stored_document(std::string_view json) {
  return read_document(json, "network_policy");
}

}  // namespace airlock::egress
