// A policy as its author writes it: `network_policy`. Its JSON is also what the database stores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "model/egress/policy.h"

namespace airlock::egress {

// Together these keep a Grant, with its ceiling and the longest of secrets, within one frame to the gateway.
inline constexpr size_t kMostRules = 1000;  // In each of allow, deny and the exemptions.
inline constexpr size_t kMostPorts = 64;    // These three are for one rule.
inline constexpr size_t kMostMethods = 16;
inline constexpr size_t kMostPathPrefixes = 64;
inline constexpr size_t kLongestPathPrefix = 512;
inline constexpr size_t kMostBindings = 20;           // Of all credential rules together.
inline constexpr size_t kLargestPolicy = 160 * 1024;  // Its texts, with presets spelled out.

// One entry of `allow` or `deny`. An empty list matches everything.
struct Destination {
  Target target;
  Protocol protocol = Protocol::kAny;  // kAny if it was not given.
  std::vector<uint16_t> ports;
  std::vector<std::string> methods;
  std::vector<std::string> path_prefixes;

  bool operator==(const Destination&) const = default;
};

// Downloads from a well-known service.
struct Preset {
  enum class Name { kPypi, kNpm, kDebian, kGithub };

  Name name = Name::kPypi;
  std::string repository;  // Only for kGithub: "owner/name", or empty for all.

  bool operator==(const Preset&) const = default;
};

using Allowance = std::variant<Destination, Preset>;

// A secret's name, or its id.
using SecretRef = std::variant<std::string, Uuid>;

struct HeaderBinding {
  enum class Scheme { kVerbatim, kBearer, kBasic };

  std::string header;  // In its author's capitals.
  SecretRef secret;
  Scheme scheme = Scheme::kVerbatim;
  std::string username;  // Only for kBasic.

  bool operator==(const HeaderBinding&) const = default;
};

struct CredentialRule {
  std::string id;
  Hostname host;
  uint16_t port = 443;
  std::string path_prefix = "/";
  std::vector<std::string> methods;  // Empty for all.
  std::vector<HeaderBinding> bindings;

  bool operator==(const CredentialRule&) const = default;
};

// As it is made, it denies everything.
struct Document {
  bool allows_by_default = false;
  std::vector<Allowance> allow;
  std::vector<Destination> deny;
  bool intercepts_tls = true;
  std::vector<Exemption> exemptions;
  std::vector<CredentialRule> credential_rules;

  bool operator==(const Document&) const = default;
};

// Reads and checks. An error is kInvalid, and its field is `field` and then the place at fault, as in
// "network_policy.egress.allow[2].domain". `field` may be empty.
Result<Document> parse_document(std::string_view json, std::string_view field = "network_policy");

// For what was checked when it was stored. Does not ask again whether it can be enforced, so that a change to
// a preset cannot make a record unreadable.
Result<Document> parse_stored_document(std::string_view json);

// Whether all of it can be enforced, within the limits. For one that was put together by shorthand.h.
Result<> check_document(const Document& document, std::string_view field = "network_policy");

// On one line, with every host and path in its one spelling. Parsing it gives `document` again.
std::string to_json(const Document& document);

}  // namespace airlock::egress
