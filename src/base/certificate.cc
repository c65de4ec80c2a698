#include "base/certificate.h"

#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <climits>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "base/crypto.h"

namespace airlock {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr size_t kLongestHostName = 253;
constexpr size_t kLongestCommonName = 64;
constexpr int kSerialBits = 127;  // With the top one set: positive, and always 16 bytes.

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;
using Number = Owned<BIGNUM, BN_clear_free>;
using Name = Owned<GENERAL_NAME, GENERAL_NAME_free>;
using Octets = Owned<ASN1_STRING, ASN1_STRING_free>;

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin()));
}

// Empties OpenSSL's queue of errors, which would otherwise be blamed on the next TLS call.
Failure openssl_failure(Code code, std::string_view doing) {
  const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return fail(code, "{}: {}", doing, reason != nullptr ? reason : "OpenSSL failed");
}

// Null on failure.
EVP_PKEY* make_key(std::string_view bytes) {
  const Owned<EC_GROUP, EC_GROUP_free> curve{EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1)};
  const Owned<BN_CTX, BN_CTX_free> scratch{BN_CTX_new()};
  if (!curve || !scratch) return nullptr;

  // Any bytes give a number from 1 to the curve's order less one.
  const Number secret{BN_bin2bn(raw(bytes), static_cast<int>(bytes.size()), nullptr)};
  const Number choices{BN_dup(EC_GROUP_get0_order(curve.get()))};
  if (!secret || !choices || BN_sub_word(choices.get(), 1) != 1 ||
      BN_nnmod(secret.get(), secret.get(), choices.get(), scratch.get()) != 1 ||
      BN_add_word(secret.get(), 1) != 1) {
    return nullptr;
  }

  const Owned<EC_POINT, EC_POINT_free> point{EC_POINT_new(curve.get())};
  std::array<unsigned char, kKeyBytes> private_part{};
  std::array<unsigned char, 1 + 2 * kKeyBytes> public_part{};
  if (!point || EC_POINT_mul(curve.get(), point.get(), secret.get(), nullptr, nullptr, scratch.get()) != 1 ||
      EC_POINT_point2oct(curve.get(), point.get(), POINT_CONVERSION_UNCOMPRESSED, public_part.data(),
                         public_part.size(), scratch.get()) != public_part.size() ||
      BN_bn2nativepad(secret.get(), private_part.data(), private_part.size()) < 0) {
    return nullptr;
  }

  std::string curve_name = SN_X9_62_prime256v1;
  std::array parts{
      OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve_name.data(), 0),
      OSSL_PARAM_construct_BN(OSSL_PKEY_PARAM_PRIV_KEY, private_part.data(), private_part.size()),
      OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, public_part.data(), public_part.size()),
      OSSL_PARAM_construct_end()};
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> maker{EVP_PKEY_CTX_new_from_name(nullptr, "EC", nullptr)};
  EVP_PKEY* key = nullptr;
  if (!maker || EVP_PKEY_fromdata_init(maker.get()) != 1) return nullptr;
  return EVP_PKEY_fromdata(maker.get(), &key, EVP_PKEY_KEYPAIR, parts.data()) == 1 ? key : nullptr;
}

Result<> check_name(const Certificate::Subject& subject) {
  const bool is_host = subject.role == Certificate::Role::kServer;
  const size_t longest = is_host ? kLongestHostName : kLongestCommonName;
  const auto fits = [&](char c) { return c <= '~' && (is_host ? c > ' ' : c >= ' '); };
  if (subject.name.empty() || subject.name.size() > longest || !std::ranges::all_of(subject.name, fits)) {
    return fail(Code::kInvalid, "a certificate's name must be 1 to {} printable ASCII characters", longest);
  }
  return {};
}

bool set_serial(X509* made) {
  const Number serial{BN_new()};
  return serial && BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr;
}

bool set_time(ASN1_TIME* field, Time time) {
  return ASN1_TIME_set(field, std::chrono::system_clock::to_time_t(time)) != nullptr;
}

// A host name that is too long for a common name is only among the alternative names, where clients look.
bool set_subject(X509* made, std::string_view name) {
  const auto add = [&](int field, std::string_view text) {
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(made), field, MBSTRING_ASC, raw(text),
                                      static_cast<int>(text.size()), -1, 0) == 1;
  };
  return add(NID_organizationName, "Airlock") &&
         (name.size() > kLongestCommonName || add(NID_commonName, name));
}

// Not by way of OpenSSL's text form, in which a comma would begin another name. Null on failure.
Name dns_name(std::string_view name) {
  Octets text{ASN1_IA5STRING_new()};
  Name entry{GENERAL_NAME_new()};
  if (!text || !entry || ASN1_STRING_set(text.get(), raw(name), static_cast<int>(name.size())) != 1) {
    return nullptr;
  }
  GENERAL_NAME_set0_value(entry.get(), GEN_DNS, text.release());
  return entry;
}

// In a constraint, an address has a mask.
Name name_or_address(const std::string& host, bool is_constraint) {
  Octets address{a2i_IPADDRESS(host.c_str())};
  if (!address) return dns_name(host);
  if (is_constraint) {
    const char* const mask =
        host.contains(':') ? "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff" : "255.255.255.255";
    address.reset(a2i_IPADDRESS_NC(fmt::format("{}/{}", host, mask).c_str()));
  }
  Name entry{GENERAL_NAME_new()};
  if (!address || !entry) return nullptr;
  GENERAL_NAME_set0_value(entry.get(), GEN_IPADD, address.release());
  return entry;
}

bool add_host_names(X509* made, const Certificate::Subject& subject) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names{GENERAL_NAMES_new()};
  const auto add = [&](Name entry) {
    if (!names || !entry || sk_GENERAL_NAME_push(names.get(), entry.get()) <= 0) return false;
    std::ignore = entry.release();
    return true;
  };
  return add(dns_name(subject.name)) &&
         std::ranges::all_of(subject.hosts,
                             [&](const auto& host) { return add(name_or_address(host, false)); }) &&
         X509_add1_ext_i2d(made, NID_subject_alt_name, names.get(), 0, X509V3_ADD_DEFAULT) == 1;
}

bool add_constraints(X509* made, const std::vector<std::string>& hosts) {
  if (hosts.empty()) return true;
  const Owned<NAME_CONSTRAINTS, NAME_CONSTRAINTS_free> constraints{NAME_CONSTRAINTS_new()};
  if (!constraints) return false;
  constraints->permittedSubtrees = sk_GENERAL_SUBTREE_new_null();
  for (const std::string& host : hosts) {
    Owned<GENERAL_SUBTREE, GENERAL_SUBTREE_free> subtree{GENERAL_SUBTREE_new()};
    Name base = name_or_address(host, true);
    if (!subtree || !base) return false;
    GENERAL_NAME_free(std::exchange(subtree->base, base.release()));
    if (sk_GENERAL_SUBTREE_push(constraints->permittedSubtrees, subtree.get()) <= 0) return false;
    std::ignore = subtree.release();
  }
  return X509_add1_ext_i2d(made, NID_name_constraints, constraints.get(), 1, X509V3_ADD_DEFAULT) == 1;
}

// A certificate may last until the year 9999, which a Time cannot hold.
Time time_of(const ASN1_TIME* field) {
  constexpr auto kLatest = std::chrono::floor<std::chrono::seconds>(Time::max().time_since_epoch()).count();
  tm parts{};
  if (ASN1_TIME_to_tm(field, &parts) != 1) return {};
  return Time{std::chrono::seconds{std::clamp<int64_t>(::timegm(&parts), 0, kLatest)}};
}

bool add_extensions(X509* made, X509* issuer, const Certificate::Subject& subject) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  const auto add = [&](int kind, const char* value) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> one{
        X509V3_EXT_nconf_nid(nullptr, &context, kind, value)};
    return one && X509_add_ext(made, one.get(), -1) == 1;
  };
  if (!add(NID_subject_key_identifier, "hash") || !add(NID_authority_key_identifier, "keyid:always")) {
    return false;
  }
  switch (subject.role) {
    case Certificate::Role::kRoot:
      return add(NID_basic_constraints, "critical,CA:TRUE,pathlen:1") &&
             add(NID_key_usage, "critical,keyCertSign,cRLSign") && add_constraints(made, subject.hosts);
    case Certificate::Role::kIntermediate:
      return add(NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
             add(NID_key_usage, "critical,keyCertSign,cRLSign") && add(NID_ext_key_usage, "serverAuth") &&
             add_constraints(made, subject.hosts);
    case Certificate::Role::kServer:
      return add(NID_basic_constraints, "critical,CA:FALSE") &&
             add(NID_key_usage, "critical,digitalSignature") && add(NID_ext_key_usage, "serverAuth") &&
             add_host_names(made, subject);
  }
  return false;
}

// Without an issuer, it is its own.
Result<std::shared_ptr<X509>> sign(const Certificate::Subject& subject, const PrivateKey& key, X509* issuer,
                                   const PrivateKey& issuer_key) {
  TRY(check_name(subject));
  std::shared_ptr<X509> certificate{X509_new(), X509_free};
  X509* const made = certificate.get();
  if (issuer == nullptr) issuer = made;
  const bool done = made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 && set_serial(made) &&
                    set_time(X509_getm_notBefore(made), subject.not_before) &&
                    set_time(X509_getm_notAfter(made), subject.not_after) &&
                    set_subject(made, subject.name) &&
                    X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
                    X509_set_pubkey(made, key.get()) == 1 && add_extensions(made, issuer, subject) &&
                    X509_sign(made, issuer_key.get(), EVP_sha256()) > 0;
  if (!done) return openssl_failure(Code::kInternal, "make a certificate for " + subject.name);
  return certificate;
}

}  // namespace

PrivateKey PrivateKey::random() {
  auto key = from_bytes(random_bytes(kKeyBytes));
  if (!key) throw std::runtime_error{key.error().message};
  return *std::move(key);
}

Result<PrivateKey> PrivateKey::from_bytes(std::string_view bytes) {
  if (bytes.size() != kKeyBytes) return fail(Code::kInvalid, "a key must have {} bytes", kKeyBytes);
  PrivateKey key;
  key.bytes_ = bytes;
  key.key_.reset(make_key(bytes), EVP_PKEY_free);
  if (!key.key_) return openssl_failure(Code::kInternal, "make a key");
  return key;
}

Result<PrivateKey> PrivateKey::read(std::string_view content) {
  bool encrypted = false;
  const auto give_no_password = [](char*, int, int, void* asked) {
    *static_cast<bool*>(asked) = true;
    return -1;
  };
  const int size = static_cast<int>(std::min<size_t>(content.size(), INT_MAX));
  const Owned<BIO, BIO_free> source{BIO_new_mem_buf(raw(content), size)};
  EVP_PKEY* found =
      source ? PEM_read_bio_PrivateKey(source.get(), nullptr, give_no_password, &encrypted) : nullptr;
  if (const unsigned char* next = raw(content); found == nullptr)
    found = d2i_AutoPrivateKey(nullptr, &next, size);
  ERR_clear_error();
  if (found == nullptr && encrypted) {
    return fail(Code::kInvalid,
                "the key is encrypted; make a plain copy with: openssl pkey -in KEY -out COPY");
  }
  if (found == nullptr)
    return fail(Code::kInvalid, "it has no private key that can be read; give PEM or DER");
  PrivateKey key;
  key.key_.reset(found, EVP_PKEY_free);
  return key;
}

Result<Certificate> Certificate::self_sign(const Subject& subject, const PrivateKey& key) {
  Certificate made;
  TRY(made.certificate_, sign(subject, key, nullptr, key));
  return made;
}

Result<Certificate> Certificate::issue(const Subject& subject, const PrivateKey& key,
                                       const Certificate& issuer, const PrivateKey& issuer_key) {
  Certificate made;
  TRY(made.certificate_, sign(subject, key, issuer.get(), issuer_key));
  return made;
}

Result<Certificate> Certificate::from_der(std::string_view der) {
  const unsigned char* next = raw(der);
  Certificate read;
  read.certificate_.reset(d2i_X509(nullptr, &next, static_cast<long>(der.size())), X509_free);
  if (!read.certificate_) return openssl_failure(Code::kInvalid, "read a certificate");
  if (next != raw(der) + der.size()) return fail(Code::kInvalid, "read a certificate: other bytes follow it");
  return read;
}

Result<std::vector<Certificate>> Certificate::read_all(std::string_view content) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  if (const auto only = from_der(content)) return std::vector{*only};
  std::vector<Certificate> all;
  while (content.contains(kBegin)) {
    content.remove_prefix(content.find(kBegin) + kBegin.size());
    std::string digits{content.substr(0, content.find(kEnd))};
    std::erase_if(digits, [](unsigned char c) { return std::isspace(c) != 0; });
    auto next = from_der(from_base64(digits).value_or(""));
    if (!next) return fail(Code::kInvalid, "its certificate number {} is damaged", all.size() + 1);
    all.push_back(*std::move(next));
  }
  if (all.empty())
    return fail(Code::kInvalid, "it has no certificate; give PEM, with a line {}, or DER", kBegin);
  return all;
}

bool Certificate::belongs_to(const PrivateKey& key) const {
  const bool does = X509_check_private_key(get(), key.get()) == 1;
  ERR_clear_error();
  return does;
}

bool Certificate::covers(std::string_view host) const {
  constexpr unsigned kStrictly = X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT;
  const std::string text{host};
  return X509_check_ip_asc(get(), text.c_str(), 0) == 1 ||
         X509_check_host(get(), text.c_str(), text.size(), kStrictly, nullptr) == 1;
}

Time Certificate::not_before() const { return time_of(X509_get0_notBefore(get())); }
Time Certificate::not_after() const { return time_of(X509_get0_notAfter(get())); }

std::string Certificate::der() const {
  std::string bytes(std::max(i2d_X509(get(), nullptr), 0), '\0');
  auto* next = reinterpret_cast<unsigned char*>(bytes.data());
  if (!bytes.empty()) i2d_X509(get(), &next);
  return bytes;
}

std::string Certificate::pem() const {
  constexpr size_t kLineLength = 64;
  const std::string digits = to_base64(der());
  std::string text = "-----BEGIN CERTIFICATE-----\n";
  for (size_t at = 0; at < digits.size(); at += kLineLength)
    text.append(digits, at, kLineLength).push_back('\n');
  return text + "-----END CERTIFICATE-----\n";
}

}  // namespace airlock
