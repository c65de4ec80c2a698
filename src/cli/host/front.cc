#include "cli/host/front.h"

#include "cli/data_dir.h"
#include "cli/host/doctor_checks.h"
#include "cli/host/local_ca.h"
#include "cli/public_url.h"
#include "cli/tls_files.h"

namespace airlock::cli {
namespace {

Result<http::TlsServer> use_certificate(const http::Identity& identity, const Path& data_dir) {
  TRY(replace_file(data_dir / kCertificateFile, identity.chain.front().pem(), 0644));
  return http::TlsServer::make([identity](std::string_view) { return identity; });
}

Result<http::TlsServer> use_local_ca(LocalCa authority, const Path& data_dir) {
  // No two signatures are alike, and people compare fingerprints: a root that is still good stays.
  const auto earlier = read_certificates(data_dir / kLocalCaFile);
  if (!earlier || earlier->size() != 1 || !authority.has_root(earlier->front())) {
    TRY(replace_file(data_dir / kLocalCaFile, authority.root().pem(), 0644));
  }
  return http::TlsServer::make(std::bind_front(&LocalCa::identity_for, std::move(authority)));
}

}  // namespace

Result<FrontPlan> FrontPlan::make(const PublicOptions& options, Time now) {
  FrontPlan plan{.secure = options.tls || options.certificate};
  if (options.url) {
    auto url = parse_public_url(*options.url);
    if (!url) return while_doing("--public-url", std::move(url).error());
    plan.public_url = *std::move(url);
  }
  TRY(plan.identity, read_identity(options, now));
  return plan;
}

Result<Front> Front::open(const ServeOptions& options, const FrontPlan& plan, std::string_view master_key,
                          const Clock& clock) {
  const Path& data_dir = options.host.data_dir;
  Front front;
  TRY(front.listener, http::listen(options.listen));
  front.url = {.endpoint = front.listener.local_address(), .secure = plan.secure};
  front.public_url = plan.public_url.value_or(front.url);

  TRY(remove_tree(data_dir / kCertificateFile));
  if (plan.identity) {
    TRY(front.tls, use_certificate(*plan.identity, data_dir));
    const Finding cover = check_certificate(plan.identity->chain.front(), front.public_url, clock.now());
    if (!cover.fix.empty()) front.warnings.push_back(fmt::format("{}; {}", cover.found, cover.fix));
  } else if (plan.secure) {
    TRY(LocalCa authority, LocalCa::derive(master_key, front.public_url.endpoint.host, clock));
    TRY(front.tls, use_local_ca(std::move(authority), data_dir));
  } else if (!front.listener.loopback && !front.public_url.secure) {
    front.warnings.emplace_back("API keys cross the network in the clear; pass --tls or --tls-cert");
  }
  TRY(front.announcement, announce_server(data_dir, front.url.text(), front.public_url.text()));
  return front;
}

}  // namespace airlock::cli
