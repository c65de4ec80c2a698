// The two sides of terminated TLS. OpenSSL is not touched until the first use, which keeps an idle gateway
// small.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/certificate.h"
#include "base/clock.h"
#include "gateway/channel.h"
#include "model/egress/policy.h"

namespace airlock::gateway {

// Lists of protocols, as ALPN writes them.
inline constexpr std::string_view kOfferHttp1 = "\x08http/1.1";
inline constexpr std::string_view kOfferHttp2 = "\x02h2";
inline constexpr std::string_view kOfferBoth = "\x02h2\x08http/1.1";

class Tls {
 public:
  explicit Tls(const Clock& clock) : clock_{clock} {}

  void set_issuer(std::string certificate, std::string key);
  void set_roots(Fd pem_file);

  // Presents a certificate for `name`, and agrees to no other protocol than that of `offer`.
  Result<Ssl> for_guest(const egress::Hostname& name, std::string_view offer);

  // Its handshake fails unless the origin proves to be `name`.
  Result<Ssl> for_origin(const egress::Host& host, std::string_view offer);

  // Likewise for a proxy that has `tls`.
  Result<Ssl> for_proxy(const egress::Socks& socks);

 private:
  using Settings = std::shared_ptr<SSL_CTX>;

  struct Issuer {
    Certificate certificate;
    PrivateKey key;
    PrivateKey servers_key;  // One serves for all names.
    std::map<egress::Hostname, Certificate> issued;
  };

  Result<Certificate> certificate_for(const egress::Hostname& name);
  Result<SSL_CTX*> trusting_the_hosts_roots();
  static int verify(X509_STORE_CTX* chain, void* self);
  void load_roots_of(X509_STORE_CTX* chain);

  const Clock& clock_;
  std::string issuer_certificate_;
  std::string issuer_key_;
  std::optional<Issuer> issuer_;
  Settings to_guest_;

  Fd roots_;
  std::set<std::string> sought_;  // The issuers' names whose roots, if any, `to_origin_` has.
  Settings to_origin_;

  std::string proxy_roots_;
  Settings to_proxy_;  // Trusts those alone.
};

}  // namespace airlock::gateway
