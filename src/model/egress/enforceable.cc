#include "model/egress/enforceable.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <variant>

#include "model/egress/compile.h"
#include "model/egress/decide.h"
#include "model/egress/presets.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

bool is_narrow(const Destination& destination) {
  return !destination.methods.empty() || !destination.path_prefixes.empty();
}

// Whether some name is in both.
bool overlap(const Target& a, const Target& b) {
  if (const auto* name = std::get_if<Hostname>(&a)) return matches(b, *name);
  if (const auto* name = std::get_if<Hostname>(&b)) return matches(a, *name);
  const auto* one = std::get_if<Wildcard>(&a);
  const auto* other = std::get_if<Wildcard>(&b);
  return one != nullptr && other != nullptr &&
         (*one == *other || matches(a, other->parent) || matches(b, one->parent));
}

bool overlap(std::span<const uint16_t> a, std::span<const uint16_t> b) {
  return a.empty() || b.empty() || std::ranges::find_first_of(a, b) != a.end();
}

// Methods and paths can be seen only where TLS is terminated.
Result<> check_is_inspected(const Document& document, const Destination& destination) {
  if (!is_narrow(destination)) return {};
  if (!document.intercepts_tls) {
    return fail(Code::kInvalid, "depends on methods or paths, which only tls_interception \"on\" can see");
  }
  for (size_t i = 0; i < document.exemptions.size(); ++i) {
    const Exemption& exemption = document.exemptions[i];
    if (overlap(exemption.target, destination.target) && overlap(exemption.ports, destination.ports)) {
      return fail(Code::kInvalid,
                  "depends on the methods or paths of {}, which tls_interception_exemptions[{}] would hide",
                  to_text(destination.target), i);
    }
  }
  return {};
}

Result<> check_has_no_way_round(const Document& document, const Destination& denial) {
  if (!is_narrow(denial)) return {};
  for (size_t i = 0; i < document.allow.size(); ++i) {
    const auto* raw = std::get_if<Destination>(&document.allow[i]);
    if (raw != nullptr && raw->protocol == Protocol::kTcp && overlap(raw->target, denial.target) &&
        overlap(raw->ports, denial.ports)) {
      return fail(Code::kInvalid,
                  "denies methods or paths, which the raw TCP of egress.allow[{}] would hide: give the two "
                  "different ports",
                  i);
    }
  }
  return {};
}

Result<> check_denial(const Document& document, const Destination& denial) {
  TRY(check_destination(denial));
  TRY(check_is_inspected(document, denial));
  return check_has_no_way_round(document, denial);
}

Result<> check_allowance(const Document& document, const Allowance& allowance) {
  if (const auto* destination = std::get_if<Destination>(&allowance)) {
    TRY(check_destination(*destination));
    return check_is_inspected(document, *destination);
  }
  for (const Destination& destination : destinations_of(std::get<Preset>(allowance))) {
    TRY(check_is_inspected(document, destination));
  }
  return {};
}

size_t size_of(const Target& target) {
  return std::holds_alternative<Range>(target) ? sizeof(Range) : to_text(target).size();
}

// No less than its encoding for the gateway takes.
size_t size_of(const Policy& policy) {
  constexpr size_t kForEachRule = 24;
  constexpr size_t kForEachItem = 4;
  size_t size = 0;
  for (const Rule& rule : policy.rules) {
    size += kForEachRule + rule.label.size() + size_of(rule.target) + kForEachItem * rule.ports.size();
    for (const std::string& method : rule.methods) size += kForEachItem + method.size();
    for (const std::string& prefix : rule.path_prefixes) size += kForEachItem + prefix.size();
  }
  for (const Exemption& exemption : policy.exemptions) {
    size += kForEachRule + size_of(exemption.target) + kForEachItem * exemption.ports.size();
  }
  return size;
}

Result<> check_count(std::string_view field, size_t count) {
  if (count <= kMostRules) return {};
  return invalid_field(field, fmt::format("must have at most {} entries", kMostRules));
}

}  // namespace

Result<> check_destination(const Destination& destination) {
  if (destination.ports.size() > kMostPorts || destination.methods.size() > kMostMethods ||
      destination.path_prefixes.size() > kMostPathPrefixes) {
    return fail(Code::kInvalid, "must have at most {} ports, {} methods and {} paths", kMostPorts,
                kMostMethods, kMostPathPrefixes);
  }
  if (std::holds_alternative<Range>(destination.target)) {
    if (!is_narrow(destination) && destination.protocol != Protocol::kHttp) return {};
    return fail(Code::kInvalid,
                "is for an address, whose traffic is not looked into: HTTP, methods and paths need a name");
  }
  if (destination.protocol == Protocol::kUdp) {
    return fail(Code::kInvalid, "is UDP by name, but a datagram bears no name: write an address or a range");
  }
  if (destination.protocol != Protocol::kTcp) return {};
  if (is_narrow(destination)) return fail(Code::kInvalid, "is raw TCP, which has no methods or paths");
  if (destination.ports.empty())
    return fail(Code::kInvalid, "is raw TCP by name, and so must give its ports");
  return {};
}

Result<> check_document(const Document& document, std::string_view field) {
  const std::string egress = member_of(field, "egress");
  const std::string allow = member_of(egress, "allow");
  const std::string deny = member_of(egress, "deny");
  TRY(check_count(allow, document.allow.size()));
  TRY(check_count(deny, document.deny.size()));
  TRY(check_count(member_of(field, "tls_interception_exemptions"), document.exemptions.size()));

  const Policy policy = compile(document);  // Its size bounds the work of what follows.
  if (const size_t size = size_of(policy); size > kLargestPolicy) {
    return invalid_field(egress,
                         fmt::format("takes {} bytes with its exemptions and its presets spelled out, and "
                                     "must take at most {}",
                                     size, kLargestPolicy));
  }
  for (size_t i = 0; i < document.allow.size(); ++i) {
    TRY(blame(item_of(allow, i), check_allowance(document, document.allow[i])));
  }
  for (size_t i = 0; i < document.deny.size(); ++i) {
    TRY(blame(item_of(deny, i), check_denial(document, document.deny[i])));
  }
  return check_credential_rules(document, policy, field);
}

}  // namespace airlock::egress
