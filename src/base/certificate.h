// Keys and X.509 certificates, on OpenSSL. The keys that are made here are P-256.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace airlock {

class PrivateKey {
 public:
  static PrivateKey random();

  // The same 32 bytes always give the same key.
  static Result<PrivateKey> from_bytes(std::string_view bytes);
  const std::string& bytes() const { return bytes_; }

  // The first key in PEM, or one in DER, of any kind. It has no bytes().
  static Result<PrivateKey> read(std::string_view content);

  EVP_PKEY* get() const { return key_.get(); }

 private:
  PrivateKey() = default;

  std::string bytes_;
  std::shared_ptr<EVP_PKEY> key_;
};

// Each passes `openssl verify -x509_strict`.
class Certificate {
 public:
  enum class Role {
    kRoot,
    kIntermediate,  // May sign only servers' certificates.
    kServer,        // `name` is its host name.
  };

  struct Subject {
    Role role = Role::kServer;
    std::string name;
    Time not_before;
    Time not_after;
    // Names and addresses. A server has these too. An authority that has any can vouch only for them, and for
    // the names below them.
    std::vector<std::string> hosts{};
  };

  static Result<Certificate> self_sign(const Subject& subject, const PrivateKey& key);
  static Result<Certificate> issue(const Subject& subject, const PrivateKey& key, const Certificate& issuer,
                                   const PrivateKey& issuer_key);
  static Result<Certificate> from_der(std::string_view der);

  // All those in PEM, whatever else it holds, or one in DER. Having none is an error.
  static Result<std::vector<Certificate>> read_all(std::string_view content);

  bool belongs_to(const PrivateKey& key) const;
  bool covers(std::string_view host) const;  // A name or an address, as a client would judge it.
  Time not_before() const;
  Time not_after() const;

  std::string der() const;
  std::string pem() const;
  X509* get() const { return certificate_.get(); }

 private:
  Certificate() = default;

  std::shared_ptr<X509> certificate_;
};

}  // namespace airlock
