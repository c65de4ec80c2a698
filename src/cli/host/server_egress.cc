#include "cli/host/server_egress.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/certificate.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "model/egress/ascii.h"
#include "model/egress/shorthand.h"

namespace airlock::cli {
namespace {

constexpr uint16_t kDnsPort = 53;
constexpr size_t kNowhere = std::string_view::npos;

// Debian's, Red Hat's, SUSE's and Alpine's.
constexpr std::array kHostBundles{"etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt",
                                  "etc/ssl/ca-bundle.pem", "etc/ssl/cert.pem"};

// A '%' that begins no escape stands for itself.
std::string unescaped(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = text[i] == '%' && i + 2 < text.size() ? from_hex(egress::lowered(text.substr(i + 1, 2)))
                                                            : std::nullopt;
    bytes += byte ? byte->front() : text[i];
    if (byte) i += 2;
  }
  return bytes;
}

// Each value of the option may be a list with commas, as no_proxy is.
template <typename Value>
Result<std::vector<Value>> parse_each(std::string_view option, const std::vector<std::string>& texts,
                                      Result<Value> (*parse)(std::string_view)) {
  std::vector<Value> values;
  for (const std::string& text : texts) {
    for (const std::string_view piece : split(text, ',')) {
      auto value = parse(trim(piece));
      if (!value) return while_doing(fmt::format("{} {}", option, printable(piece)), value.error());
      values.push_back(*std::move(value));
    }
  }
  return values;
}

Result<egress::Endpoint> parse_resolver(std::string_view text) {
  const auto endpoint = egress::Endpoint::parse(text, kDnsPort);
  if (!endpoint)
    return fail(Code::kInvalid, "write an address, as in 192.0.2.1, 192.0.2.1:5353 or [2001:db8::1]:53");
  return *endpoint;
}

Result<egress::Proxy> make_proxy(std::string_view text) {
  TRY(const ProxyUrl url, parse_proxy_url(text));
  TRY(const auto addresses, look_up(url.host));
  std::vector<egress::Endpoint> endpoints;
  endpoints.reserve(addresses.size());
  for (const egress::Address& address : addresses) endpoints.push_back({address, url.port});
  return egress::Proxy{.endpoints = std::move(endpoints), .authorization = url.authorization};
}

}  // namespace

Result<std::vector<egress::Address>> look_up(const std::string& host) {
  if (const auto address = egress::Address::parse(host)) return std::vector{*address};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return fail(Code::kUnavailable, "look up its host: {}", ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner{first, &::freeaddrinfo};
  std::vector<egress::Address> addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    ::getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    if (const auto address = egress::Address::parse(text.data())) addresses.push_back(*address);
  }
  if (addresses.empty()) return fail(Code::kUnavailable, "its host has no address that can be used");
  return addresses;
}

std::optional<Path> host_bundle(const Path& root) {
  for (const char* const bundle : kHostBundles) {
    if (file_exists(root / bundle)) return root / bundle;
  }
  return std::nullopt;
}

std::vector<egress::Endpoint> parse_resolvers(std::string_view text) {
  constexpr std::string_view kKeyword = "nameserver";
  std::vector<egress::Endpoint> resolvers;
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).starts_with(kKeyword)) continue;
    const std::string_view rest = trim(trim(line).substr(kKeyword.size()));
    const auto address = egress::Address::parse(rest.substr(0, rest.find_first_of(" \t#;")));
    if (address) resolvers.push_back({.address = *address, .port = kDnsPort});
  }
  return resolvers;
}

Result<ProxyUrl> parse_proxy_url(std::string_view text) {
  const auto malformed = [] { return fail(Code::kInvalid, "write http://[USER:PASSWORD@]HOST[:PORT]"); };
  text = trim(text);
  if (const size_t end = text.find(':'); end != kNowhere && text.substr(end).starts_with("://")) {
    if (egress::lowered(text.substr(0, end)) != "http")
      return fail(Code::kUnsupported, "only an http:// proxy can be used");
    text.remove_prefix(end + 3);
  }
  ProxyUrl url;
  // The last, as people leave a password's own '@' unescaped.
  if (const size_t at = text.rfind('@'); at != kNowhere) {
    const std::string_view account = text.substr(0, at);
    url.authorization = "Basic " + to_base64(unescaped(account) + (account.contains(':') ? "" : ":"));
    text.remove_prefix(at + 1);
  }
  if (text.ends_with('/')) text.remove_suffix(1);
  if (const size_t colon = text.rfind(':'); colon != kNowhere && !text.ends_with(']')) {
    url.port = parse_number<uint16_t>(text.substr(colon + 1)).value_or(0);
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  url.host = bracketed ? text.substr(1, text.size() - 2) : text;
  const bool is_host = egress::Address::parse(url.host) || egress::Hostname::parse(url.host);
  if (url.port == 0 || !is_host || bracketed != url.host.contains(':')) return malformed();
  return url;
}

Result<std::string> parse_certificates(std::string_view content) {
  TRY(const auto certificates, Certificate::read_all(content));
  std::string pem;
  for (const Certificate& certificate : certificates) pem += certificate.pem();
  return pem;
}

Result<egress::Platform> make_platform(const EgressOptions& options, const Path& root) {
  egress::Platform platform;
  TRY(platform.reachable, parse_each("--reachable", options.reachable, egress::Range::parse));
  TRY(platform.blocked, parse_each("--block", options.blocked, egress::Range::parse));
  TRY(platform.resolvers, parse_each("--resolver", options.resolvers, parse_resolver));
  if (platform.resolvers.empty())
    platform.resolvers = parse_resolvers(read_file(root / "etc/resolv.conf").value_or(""));
  if (platform.resolvers.empty())
    platform.resolvers = parse_resolvers("nameserver 127.0.0.1");  // As the C library does.

  TRY(auto bypass, parse_each("--no-proxy", options.no_proxy, egress::parse_target));
  const std::string url = options.proxy.value_or("");
  if (url.empty()) return platform;
  auto proxy = make_proxy(url);
  if (!proxy) return while_doing("--upstream-proxy", proxy.error());
  proxy->bypass = std::move(bypass);
  platform.proxy = *std::move(proxy);
  return platform;
}

Result<std::string> trusted_roots(const EgressOptions& options, const Path& root) {
  // The operator's come first, where a fault in the host's bundle cannot hide them.
  std::string roots;
  for (const std::string& file : options.upstream_cas) {
    const auto content = read_file(file);
    const auto pem = content ? parse_certificates(*content) : content;
    if (!pem) return while_doing(fmt::format("--upstream-ca {}", file), pem.error());
    roots += *pem;
  }
  if (const auto bundle = host_bundle(root)) roots += read_file(*bundle).value_or("");
  if (roots.empty())
    log::warning("no origin's certificate can be verified; install ca-certificates, or pass --upstream-ca");
  return roots;
}

}  // namespace airlock::cli
