#include "control/sealing.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/crypto.h"

namespace airlock::control {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

using Cipher = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;
Error::Detail unreadable_reason() { return {"reason", "secret_unreadable"}; }

enum class Direction { kDecrypt = 0, kEncrypt = 1 };

unsigned char* raw(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }
const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin()));
}

Failure openssl_failed() { return fail(Code::kInternal, "OpenSSL cannot do AES-256-GCM"); }

// Ready for the text. Other uses of the master key have other labels.
Result<Cipher> begin(Direction direction, std::string_view master_key, const TenantId& tenant,
                     const SecretRecord& record, std::string_view nonce) {
  if (master_key.size() != kKeyBytes) {
    return fail(Code::kInternal, "wrong master key: it has {} bytes, not {}", master_key.size(), kKeyBytes);
  }
  const std::string label = "tenant secrets:" + tenant.name;
  const std::string associated = fmt::format("{} {} {}", record.id.text(), record.version, tenant.name);
  std::array<unsigned char, kKeyBytes> key{};
  Cipher cipher{EVP_CIPHER_CTX_new(), &EVP_CIPHER_CTX_free};
  int size = 0;
  if (!cipher ||
      HMAC(EVP_sha256(), raw(master_key), kKeyBytes, raw(label), label.size(), key.data(), nullptr) ==
          nullptr ||
      EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, key.data(), raw(nonce),
                        static_cast<int>(direction)) != 1 ||
      EVP_CipherUpdate(cipher.get(), nullptr, &size, raw(associated), static_cast<int>(associated.size())) !=
          1) {
    return openssl_failed();
  }
  return cipher;
}

// GCM holds nothing back, so the end only makes or checks the tag.
bool transform(const Cipher& cipher, std::string& text) {
  int size = 0;
  return EVP_CipherUpdate(cipher.get(), raw(text), &size, raw(text), static_cast<int>(text.size())) == 1 &&
         EVP_CipherFinal_ex(cipher.get(), raw(text), &size) == 1;
}

Failure does_not_open(const SecretRecord& record) {
  Failure failure =
      fail(Code::kUnavailable,
           "the secret {} cannot be decrypted: the master key is wrong, or its record is damaged; start the "
           "server with the key that it was stored under, or set it again",
           record.name);
  failure.error().details = {unreadable_reason()};
  return failure;
}

// No secret has version 0, so neither can be passed off as the other.
SecretRecord policy_record() { return {.name = "text in a network policy", .version = 0}; }

}  // namespace

bool blank_what_may_be_secret(egress::Document& policy) {
  bool found = policy.socks && !std::exchange(policy.socks->password, {}).empty();
  for (egress::HeaderTemplates& rule : policy.header_rules) {
    for (auto& [name, parts] : rule.headers) {
      for (egress::ValuePart& part : parts) {
        if (part.is_secret) continue;
        part.text = "***";
        found = true;
      }
    }
  }
  return found;
}

Result<std::string> seal(std::string_view master_key, const TenantId& tenant, const SecretRecord& record,
                         std::string_view value) {
  const std::string nonce = random_bytes(kNonceBytes);
  TRY(const Cipher cipher, begin(Direction::kEncrypt, master_key, tenant, record, nonce));
  std::string text{value};
  std::string tag(kTagBytes, '\0');
  if (!transform(cipher, text) ||
      EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes, raw(tag)) != 1) {
    return openssl_failed();
  }
  return nonce + text + tag;
}

Result<std::string> unseal(std::string_view master_key, const TenantId& tenant, const SecretRecord& record,
                           std::string_view sealed) {
  if (sealed.size() < kNonceBytes + kTagBytes) return does_not_open(record);
  TRY(const Cipher cipher,
      begin(Direction::kDecrypt, master_key, tenant, record, sealed.substr(0, kNonceBytes)));
  std::string text{sealed.substr(kNonceBytes, sealed.size() - kNonceBytes - kTagBytes)};
  std::string tag{sealed.substr(sealed.size() - kTagBytes)};
  if (EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, raw(tag)) != 1)
    return openssl_failed();
  if (!transform(cipher, text)) return does_not_open(record);
  return text;
}

Result<egress::Document> seal(std::string_view master_key, const TenantId& tenant, egress::Document policy) {
  if (!policy.sealed.empty()) return policy;
  const std::string whole = egress::to_json(policy);
  if (!blank_what_may_be_secret(policy)) return policy;
  TRY(const std::string sealed, seal(master_key, tenant, policy_record(), whole));
  policy.sealed = to_base64(sealed);
  return policy;
}

Result<egress::Document> unseal(std::string_view master_key, const TenantId& tenant,
                                const egress::Document& policy) {
  if (policy.sealed.empty()) return policy;
  TRY(const std::string whole,
      unseal(master_key, tenant, policy_record(), from_base64(policy.sealed).value_or("")));
  return egress::parse_stored_document(whole);
}

bool is_unreadable_secret(const Error& error) {
  return std::ranges::count(error.details, unreadable_reason()) > 0;
}

}  // namespace airlock::control
