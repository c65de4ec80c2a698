#include "cli/host/local_ca.h"

#include <algorithm>

#include "base/crypto.h"
#include "model/egress/address.h"
#include "model/egress/hostname.h"
#include "snapshot/box.h"

namespace airlock::cli {
namespace {

using std::chrono::January;
using std::chrono::sys_days;

// Clients keep the root that they were given, so its name and its label can never change.
constexpr std::string_view kRootName = "Airlock local CA";
constexpr std::string_view kKeyLabel = "listener root key";
constexpr sys_days kRootBegins{January / 1 / 2020};
constexpr sys_days kRootEnds{January / 1 / 2120};

constexpr Duration kClockSkew = 24h;

// Clients accept no wildcard directly below a single label, such as *.localhost.
bool can_have_wildcard(const std::string& host) {
  return host.contains('.') && !egress::Address::parse(host);
}

}  // namespace

Result<LocalCa> LocalCa::derive(std::string_view master_key, std::string public_host, const Clock& clock) {
  std::vector<std::string> hosts{"localhost", "127.0.0.1", "::1"};
  if (std::ranges::count(hosts, public_host) > 0) public_host.clear();
  if (!public_host.empty()) hosts.push_back(public_host);

  const snapshot::Key bytes = snapshot::keyed_hash(master_key, kKeyLabel, public_host);
  TRY(PrivateKey key, PrivateKey::from_bytes(std::string{bytes.begin(), bytes.end()}));
  // A name of its own, so that a client can trust those of several servers.
  const Certificate::Subject subject{.role = Certificate::Role::kRoot,
                                     .name = fmt::format("{} {:.16}", kRootName, sha256(key.bytes())),
                                     .not_before = kRootBegins,
                                     .not_after = kRootEnds,
                                     .hosts = hosts};
  TRY(Certificate root, Certificate::self_sign(subject, key));
  return LocalCa{clock, std::move(hosts), std::move(root), std::move(key)};
}

Result<http::Identity> LocalCa::identity_for(std::string_view server_name) {
  if (const auto name = egress::Hostname::parse(server_name)) {
    const std::string parent = name->text().substr(name->text().find('.') + 1);
    if (parent != name->text() && !can_have_wildcard(parent) && std::ranges::count(hosts_, parent) > 0) {
      return issue(name->text(), {});
    }
  }
  const Time now = clock_->now();
  if (!usual_ || now < issued_at_ || now - issued_at_ >= kLifetime / 2) {
    std::vector<std::string> others{hosts_.begin() + 1, hosts_.end()};
    if (can_have_wildcard(hosts_.back())) others.push_back("*." + hosts_.back());
    TRY(usual_, issue(hosts_.front(), std::move(others)));
    issued_at_ = now;
  }
  return *usual_;
}

Result<http::Identity> LocalCa::issue(std::string name, std::vector<std::string> other_hosts) const {
  const Certificate::Subject subject{.name = std::move(name),
                                     .not_before = clock_->now() - kClockSkew,
                                     .not_after = clock_->now() + kLifetime,
                                     .hosts = std::move(other_hosts)};
  TRY(Certificate issued, Certificate::issue(subject, servers_key_, root_, key_));
  return http::Identity{.chain = {std::move(issued)}, .key = servers_key_};
}

}  // namespace airlock::cli
