#include "cli/public_url.h"

#include "base/crypto.h"
#include "base/text.h"
#include "model/egress/address.h"
#include "model/egress/hostname.h"

namespace airlock::cli {
namespace {

// Leaves room in a host name for "65535-", an id and a dot.
constexpr size_t kLongestDomain = 214;

Result<std::string> spell_host(std::string_view host) {
  if (const auto address = egress::Address::parse(host)) {
    if (address->text() != "0.0.0.0" && address->text() != "::") return address->text();
    return fail(Code::kInvalid, "no client can dial {}; give this machine's name", host);
  }
  if (host.starts_with("*.")) return fail(Code::kInvalid, "leave out the \"*.\"");
  TRY(const auto name, egress::Hostname::from_typed(host));
  if (name.text().size() <= kLongestDomain) return name.text();
  return fail(Code::kInvalid, "its host can have at most {} characters", kLongestDomain);
}

}  // namespace

Result<http::Url> parse_public_url(std::string_view text) {
  TRY(http::Url url, http::parse_url(trim(text)));
  if (!url.prefix.empty()) return fail(Code::kInvalid, "it can have no path, as E2B's SDKs would drop it");
  if (url.endpoint.port == 0) return fail(Code::kInvalid, "its port cannot be 0");
  TRY(url.endpoint.host, spell_host(url.endpoint.host));
  return url;
}

std::string domain_name_of(const http::Url& url) {
  const std::string& host = url.endpoint.host;
  return host == "127.0.0.1" || host == "::1" ? "localhost" : host;
}

std::string domain_of(const http::Url& url) {
  http::Url named = url;
  named.endpoint.host = domain_name_of(url);
  return named.authority();
}

std::string sample_port_name(const http::Url& url) {
  return fmt::format("8000-{}.{}", to_hex(random_bytes(16)), domain_name_of(url));
}

}  // namespace airlock::cli
