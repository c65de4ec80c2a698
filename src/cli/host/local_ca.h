// The listener's own certificate authority, for an operator who has no certificate.
#pragma once

#include "base/clock.h"
#include "http/tls.h"

namespace airlock::cli {

// It can vouch only for the public host, localhost, the names below those two, and the loopback addresses.
// So whoever trusts it gives it no power over other sites.
class LocalCa {
 public:
  static constexpr Duration kLifetime = std::chrono::days{30};  // Of what it issues.

  // The same key and host always give the same authority, so nothing secret has to be stored.
  static Result<LocalCa> derive(std::string_view master_key, std::string public_host, const Clock& clock);

  const Certificate& root() const { return root_; }
  bool has_root(const Certificate& certificate) const { return certificate.belongs_to(key_); }

  // Has at least half of its lifetime left.
  Result<http::Identity> identity_for(std::string_view server_name);

 private:
  LocalCa(const Clock& clock, std::vector<std::string> hosts, Certificate root, PrivateKey key)
      : clock_{&clock}, hosts_{std::move(hosts)}, root_{std::move(root)}, key_{std::move(key)} {}

  Result<http::Identity> issue(std::string name, std::vector<std::string> other_hosts) const;

  const Clock* clock_;
  std::vector<std::string> hosts_;
  Certificate root_;
  PrivateKey key_;
  PrivateKey servers_key_ = PrivateKey::random();
  std::optional<http::Identity> usual_;
  Time issued_at_;
};

}  // namespace airlock::cli
