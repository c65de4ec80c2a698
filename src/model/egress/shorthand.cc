#include "model/egress/shorthand.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"
#include "model/egress/compile.h"
#include "model/egress/decide.h"
#include "model/egress/enforceable.h"
#include "model/egress/presets.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Makes `text` the subject of an error. What is before an '@' may be a password, and is not shown.
template <typename T>
Result<T> about(std::string_view text, Result<T> result) {
  if (result) return result;
  const size_t at = text.rfind('@');
  const bool hides = at != kNowhere && text.substr(0, at).contains(':');
  return fail(Code::kInvalid, "\"{}{}\" {}", hides ? "..." : "", printable(text.substr(hides ? at : 0)),
              result.error().message);
}

template <typename T>
void add_once(std::vector<T>& items, T item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(std::move(item));
}

// Nothing if `rule` is not a preset's name.
Result<std::optional<Preset>> parse_preset(std::string_view rule) {
  const std::string_view word = rule.substr(0, rule.find(':'));
  const auto name = parse_enum<Preset::Name>(kPresetNames, lowered(word));
  if (!name) return std::nullopt;
  if (word == rule) return Preset{.name = *name};
  if (name != Preset::Name::kGithub)
    return fail(Code::kInvalid, "must be only {}: it takes no repository", word);
  TRY(std::string repository, parse_repository(rule.substr(word.size() + 1)));
  return Preset{.name = *name, .repository = std::move(repository)};
}

// Takes them from the front of `rule`.
Result<std::vector<std::string>> take_methods(std::string_view& rule) {
  std::vector<std::string> methods;
  const size_t space = rule.find_last_of(" \t");
  if (space == kNowhere) return methods;
  for (const std::string_view word : split(rule.substr(0, space), ',')) {
    auto method = parse_method(word);
    if (!method)
      return fail(Code::kInvalid, "must be one rule, with any methods first: GET,HEAD example.com/path");
    add_once(methods, *std::move(method));
  }
  rule.remove_prefix(space + 1);
  return methods;
}

Result<Destination> parse_destination(std::string_view rule, bool allows) {
  // A preset that was mistyped must not pass for a host.
  if (!rule.empty() && std::ranges::all_of(rule, [](char c) { return is_word(c) || c == '-'; })) {
    return fail(Code::kInvalid,
                "is not pypi, npm, debian, github or all: if it is a host, end it with a dot");
  }
  TRY(auto methods, take_methods(rule));
  TRY(const Locator locator, Locator::parse(rule));
  Destination destination = locator.destination();
  destination.methods = std::move(methods);
  if (!allows && !locator.port) destination.ports.clear();  // Who denies https://HOST means http://HOST too.
  TRY(check_destination(destination));
  return destination;
}

Result<Allowance> parse_allowance(std::string_view rule) {
  TRY(auto preset, parse_preset(rule));
  if (preset) return *std::move(preset);
  return parse_destination(rule, true);
}

Result<Destination> parse_denial(std::string_view rule) {
  TRY(const auto preset, parse_preset(rule));
  if (preset) return fail(Code::kInvalid, "is a preset, which can only allow: deny its hosts by name");
  return parse_destination(rule, false);
}

// `options` begins with a comma, or is empty.
Result<HeaderBinding> parse_binding(std::string_view name, std::string_view options) {
  HeaderBinding binding{
      .header = "Authorization", .secret = std::string{name}, .scheme = HeaderBinding::Scheme::kBearer};
  if (options.empty()) return binding;
  bool is_basic = false;
  for (const std::string_view option : split(options.substr(1), ',')) {
    if (constexpr std::string_view kBasic = "basic="; option.starts_with(kBasic)) {
      is_basic = true;
      binding.username = option.substr(kBasic.size());
    } else if (constexpr std::string_view kHeader = "header="; option.starts_with(kHeader)) {
      binding.header = option.substr(kHeader.size());
    } else {
      return fail(Code::kInvalid, "may end only with ,basic=USER or ,header=NAME");
    }
  }
  binding.scheme = is_basic ? HeaderBinding::Scheme::kBasic : HeaderBinding::Scheme::kVerbatim;
  return binding;
}

Result<CredentialRule> parse_credential(std::string_view name, std::string_view rest) {
  const std::string_view place = rest.substr(0, rest.find(','));
  TRY(const Locator locator, Locator::parse(place));
  const auto* host = std::get_if<Hostname>(&locator.target);
  if (host == nullptr)
    return fail(Code::kInvalid, "must name one host: a secret goes to no wildcard and no address");
  if (!locator.scheme.empty() && locator.scheme != "https") {
    return fail(Code::kInvalid, "must be for https: a secret is sent only over TLS");
  }
  TRY(HeaderBinding binding, parse_binding(name, rest.substr(place.size())));
  return CredentialRule{.id = std::string{name},
                        .host = *host,
                        .port = locator.port.value_or(443),
                        .path_prefix = locator.path,
                        .bindings = {std::move(binding)}};
}

// Whether the user has said what may be done at the credential's host, so that it is not for us to widen.
bool is_provided_for(const Document& document, const CredentialRule& credential) {
  const Document allowed{.allows_by_default = document.allows_by_default, .allow = document.allow};
  const Query query{.traffic = Traffic::kWeb, .name = credential.host, .port = credential.port};
  return static_cast<bool>(decide({}, {.policy = compile(allowed)}, query));
}

// One with a path spells out its protocol, as no rule of the user's does, so that the two can be told apart.
Destination destination_of(const CredentialRule& credential) {
  Destination destination{.target = credential.host, .ports = {credential.port}};
  if (credential.path_prefix == "/") return destination;
  destination.protocol = Protocol::kHttp;
  destination.path_prefixes = {credential.path_prefix};
  return destination;
}

std::string to_shorthand(const Destination& destination, std::optional<uint16_t> port,
                         std::string_view path) {
  std::string rule;
  for (const std::string& method : destination.methods) rule.append(rule.empty() ? "" : ",").append(method);
  if (!rule.empty()) rule += ' ';
  if (destination.protocol == Protocol::kTcp) rule += "tcp://";
  if (destination.protocol == Protocol::kUdp) rule += "udp://";

  const std::string host = to_text(destination.target);
  rule += port && host.contains(':') && !host.contains('/') ? '[' + host + ']' : host;
  if (host.find_first_of(".:") == kNowhere) rule += '.';
  if (port) rule += fmt::format(":{}", *port);
  return rule.append(path);
}

}  // namespace

Result<> add_allow(Document& document, std::string_view rule) {
  rule = trim(rule);
  if (equal_but_for_case(rule, "all")) {
    document.allows_by_default = true;
    return {};
  }
  TRY(Allowance allowance, about(rule, parse_allowance(rule)));
  add_once(document.allow, std::move(allowance));
  return {};
}

Result<> add_deny(Document& document, std::string_view rule) {
  rule = trim(rule);
  if (equal_but_for_case(rule, "all")) {
    document.allows_by_default = false;
    return {};
  }
  TRY(Destination denial, about(rule, parse_denial(rule)));
  add_once(document.deny, std::move(denial));
  return {};
}

Result<std::string> add_secret(Document& document, std::string_view spec) {
  spec = trim(spec);
  const std::string_view name = spec.substr(0, spec.find('@'));
  if (name == spec || !check_secret_name(name)) {  // It may be the secret itself, so it is not shown.
    return fail(Code::kInvalid,
                "a secret is given by its name and not its value, as NAME@HOST[:PORT][/PATH]: for example "
                "GITHUB_TOKEN@api.github.com");
  }
  TRY(CredentialRule credential, about(spec, parse_credential(name, spec.substr(name.size() + 1))));

  auto& rules = document.credential_rules;
  for (size_t n = 2; std::ranges::count(rules, credential.id, &CredentialRule::id) > 0; ++n) {
    credential.id = fmt::format("{}-{}", name, n);
  }
  // What was allowed for an earlier secret's path says nothing about this one's.
  Document others = document;
  for (const CredentialRule& earlier : rules) {
    if (earlier.path_prefix != "/") std::erase(others.allow, Allowance{destination_of(earlier)});
  }
  if (!is_provided_for(others, credential)) add_once(document.allow, Allowance{destination_of(credential)});
  rules.push_back(std::move(credential));
  return std::string{name};
}

std::vector<std::string> to_shorthand(const Allowance& allowance) {
  if (const auto* preset = std::get_if<Preset>(&allowance)) return {to_text(*preset)};
  const auto& destination = std::get<Destination>(allowance);
  std::vector<std::optional<uint16_t>> ports{destination.ports.begin(), destination.ports.end()};
  std::vector<std::string> paths = destination.path_prefixes;
  if (ports.empty()) ports.emplace_back();
  if (paths.empty()) paths.emplace_back();

  std::vector<std::string> rules;
  for (const auto port : ports) {
    for (const std::string& path : paths) rules.push_back(to_shorthand(destination, port, path));
  }
  return rules;
}

Result<Target> parse_target(std::string_view text) {
  text = trim(text);
  return about(text, parse_typed_target(fmt::format("{}{}", text.starts_with('.') ? "*" : "", text)));
}

}  // namespace airlock::egress
