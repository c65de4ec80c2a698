// P-256 keys and X.509 certificates, on OpenSSL.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

#include "base/result.h"
#include "base/units.h"

namespace airlock {

class PrivateKey {
 public:
  static PrivateKey random();

  // The same 32 bytes always give the same key.
  static Result<PrivateKey> from_bytes(std::string_view bytes);
  const std::string& bytes() const { return bytes_; }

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
    kServer,        // `name` is its one host name.
  };

  struct Subject {
    Role role = Role::kServer;
    std::string name;
    Time not_before;
    Time not_after;
  };

  static Result<Certificate> self_sign(const Subject& subject, const PrivateKey& key);
  static Result<Certificate> issue(const Subject& subject, const PrivateKey& key, const Certificate& issuer,
                                   const PrivateKey& issuer_key);
  static Result<Certificate> from_der(std::string_view der);

  std::string der() const;
  std::string pem() const;
  X509* get() const { return certificate_.get(); }

 private:
  Certificate() = default;

  std::shared_ptr<X509> certificate_;
};

}  // namespace airlock
