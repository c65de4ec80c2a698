#include "model/egress/enforceable.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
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

bool share_a_port(std::span<const uint16_t> a, std::span<const uint16_t> b) {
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
    if (overlap(exemption.target, destination.target) && share_a_port(exemption.ports, destination.ports)) {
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
        share_a_port(raw->ports, denial.ports)) {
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

bool is_pem_of_certificates(std::string_view pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source{
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), &BIO_free};
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  size_t count = 0;
  ERR_clear_error();
  while (X509* const certificate = PEM_read_bio_X509(source.get(), nullptr, no_passphrase, nullptr)) {
    X509_free(certificate);
    ++count;
  }
  const bool has_ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  return count > 0 && has_ended;
}

}  // namespace

bool overlap(const Target& a, const Target& b) {
  if (const auto* name = std::get_if<Hostname>(&a)) return matches(b, *name);
  if (const auto* name = std::get_if<Hostname>(&b)) return matches(a, *name);
  const auto* one = std::get_if<Wildcard>(&a);
  const auto* other = std::get_if<Wildcard>(&b);
  if (one == nullptr || other == nullptr) return false;
  return !one->parent || !other->parent || *one == *other || matches(a, *other->parent) ||
         matches(b, *one->parent);
}

Result<> check_is_terminated(const Policy& policy, const Target& target, uint16_t port) {
  if (!policy.intercepts_tls) return fail(Code::kInvalid, "needs tls_interception \"on\"");
  const auto covers = [&](const auto& entry) {
    return overlap(entry.target, target) && share_a_port(entry.ports, {&port, 1});
  };
  for (size_t i = 0; i < policy.exemptions.size(); ++i) {
    if (covers(policy.exemptions[i])) {
      return fail(Code::kInvalid,
                  "could never be used: tls_interception_exemptions[{}] passes its host through", i);
    }
  }
  for (const Rule& rule : policy.rules) {
    if (rule.allows && rule.protocol == Protocol::kTcp && covers(rule)) {
      return fail(Code::kInvalid, "could never be used: {} passes its host and port through as raw TCP",
                  rule.label);
    }
  }
  return {};
}

Result<> check_socks(const Socks& socks) {
  if (std::max(socks.username.size(), socks.password.size()) > kLongestSocksCredential) {
    return fail(Code::kInvalid, "must have a username and a password of at most {} bytes each",
                kLongestSocksCredential);
  }
  if (socks.username.empty() && !socks.password.empty())
    return fail(Code::kInvalid, "has a password, and so needs a username");
  if (!socks.tls || socks.tls->roots.empty()) return {};
  const std::string& roots = socks.tls->roots;
  if (roots.size() > kLongestSocksRoots || roots.contains("PRIVATE KEY") || !is_pem_of_certificates(roots)) {
    return fail(Code::kInvalid, "must have as its CA only certificates, in at most {} bytes of PEM",
                kLongestSocksRoots);
  }
  return {};
}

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
  if (document.socks) TRY(blame(member_of(egress, "socks5_proxy"), check_socks(*document.socks)));
  TRY(check_header_rules(document, policy, field));
  return check_credential_rules(document, policy, field);
}

}  // namespace airlock::egress
