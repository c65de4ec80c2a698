// Whether clients can reach sandboxes' ports by name.
#include <algorithm>

#include "cli/host/doctor_checks.h"
#include "cli/public_url.h"
#include "model/time_text.h"

namespace airlock::cli {
namespace {

using enum Finding::Verdict;

constexpr Duration kSoon = std::chrono::days{7};
constexpr const char* kDns = "wildcard-dns";
constexpr const char* kCertificate = "certificate";

}  // namespace

Finding check_wildcard_dns(const http::Url& url, const LookUp& look_up) {
  const std::string domain = domain_name_of(url);
  if (egress::Address::parse(domain)) {
    return {kDns, kWarning, fmt::format("{} is an address, so sandboxes' ports have no names", domain),
            "pass --public-url with a name that has a wildcard record"};
  }
  const auto own = look_up(domain);
  const auto below = look_up(sample_port_name(url));
  if ((!own || !below) && (domain == "localhost" || domain.ends_with(".localhost"))) {
    return {kDns, kWarning, fmt::format("*.{} resolves only in browsers and curl", domain),
            "sudo apt-get install libnss-myhostname"};
  }
  if (!own) {
    return {kDns, kWarning, fmt::format("{} does not resolve", domain),
            fmt::format("add DNS records for {0} and *.{0}, with this machine's address", domain)};
  }
  const std::string address = own->front().text();
  const std::string fix = fmt::format("make the DNS record *.{} lead to {}", domain, address);
  if (!below) return {kDns, kWarning, fmt::format("*.{} does not resolve", domain), fix};
  const auto shared = std::ranges::find_first_of(*below, *own);
  if (shared == below->end()) {
    return {kDns, kWarning,
            fmt::format("*.{0} is {1}, but {0} is {2}", domain, below->front().text(), address), fix};
  }
  return {kDns, kOk, fmt::format("{0} and *.{0} are {1}", domain, shared->text())};
}

Finding check_certificate(const Certificate& certificate, const http::Url& url, Time now) {
  const std::string& host = url.endpoint.host;
  const std::string domain = domain_name_of(url);
  const std::string end = format_time(certificate.not_after());
  const std::string renew = "renew it, and restart the server";
  if (now > certificate.not_after())
    return {kCertificate, kError, "the certificate expired at " + end, renew};
  if (!certificate.covers(host)) {
    return {kCertificate, kWarning, "the certificate does not cover " + host,
            "pass --public-url with a name that it covers, or get one that does"};
  }
  if (!egress::Address::parse(domain) && !certificate.covers(sample_port_name(url))) {
    return {kCertificate, kWarning, fmt::format("the certificate does not cover *.{}", domain),
            fmt::format("for sandboxes' ports, get one for both {0} and *.{0}", domain)};
  }
  if (certificate.not_after() - now < kSoon) {
    return {kCertificate, kWarning, "the certificate expires at " + end, renew};
  }
  return {kCertificate, kOk, fmt::format("good for {} until {}", host, end)};
}

}  // namespace airlock::cli
