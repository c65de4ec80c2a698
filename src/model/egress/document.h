// A policy as its author writes it: `network_policy`. Its JSON is also what the database stores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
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

inline constexpr size_t kMostHeaderRules = 10;
inline constexpr size_t kMostHeaders = 20;           // In one rule.
inline constexpr size_t kLongestHeaderValue = 2048;  // Its texts, and the names of its secrets.
inline constexpr size_t kMostValueParts = 256;
inline constexpr size_t kMostResolvers = 10;
inline constexpr size_t kLongestSocksCredential = 255;
inline constexpr size_t kLongestSocksRoots = 16 * 1024;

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

// A piece of a header's value.
struct ValuePart {
  bool is_secret = false;
  std::string text;  // As it is sent, or the secret's name.

  bool operator==(const ValuePart&) const = default;
};

// One entry of `header_rules`. Only the entry that fits a name most closely applies to it.
struct HeaderTemplates {
  struct Header {
    std::string name;  // In its author's capitals.
    std::vector<ValuePart> value;

    bool operator==(const Header&) const = default;
  };

  Target target;  // A name, or those below one.
  std::vector<Header> headers;

  bool operator==(const HeaderTemplates&) const = default;
};

// As it is made, it denies everything.
struct Document {
  bool allows_by_default = false;
  bool allows_udp_by_default = false;
  bool allow_comes_first = false;
  std::vector<Allowance> allow;
  std::vector<Destination> deny;
  bool intercepts_tls = true;
  std::vector<Exemption> exemptions;
  std::vector<CredentialRule> credential_rules;
  std::vector<HeaderTemplates> header_rules;
  std::optional<Socks> socks;  // These three as in a Grant.
  std::optional<std::vector<Address>> resolvers;
  bool explains_refusals = true;

  // Only in a document that is kept. The texts of headers and the proxy's password may be credentials, so one
  // that has any is encrypted into this, whole, and they are blanked in the rest.
  std::string sealed;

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

// For a reply, which never has the proxy's password.
std::string to_public_json(Document document);

}  // namespace airlock::egress
