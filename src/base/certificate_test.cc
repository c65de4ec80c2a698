#include "base/certificate.h"

#include <openssl/evp.h>
#include <openssl/x509v3.h>

#include "base/test_support.h"

namespace airlock {
namespace {

using Role = Certificate::Role;

constexpr Time kNow{std::chrono::sys_days{std::chrono::January / 1 / 2030}};

struct Holder {
  PrivateKey key;
  Certificate certificate;
};

Certificate::Subject subject(Role role, std::string name) {
  return {.role = role, .name = std::move(name), .not_before = kNow - 1h, .not_after = kNow + 1h};
}

Holder a_root(PrivateKey key = PrivateKey::random()) {
  return {key, must(Certificate::self_sign(subject(Role::kRoot, "A root"), key))};
}

Result<Holder> issued_by(const Holder& issuer, Role role, std::string name) {
  const PrivateKey key = PrivateKey::random();
  TRY(Certificate made,
      Certificate::issue(subject(role, std::move(name)), key, issuer.certificate, issuer.key));
  return Holder{key, made};
}

// What a strict TLS client makes of `server`, as one of X509_V_*.
int verdict(const Holder& root, const std::vector<Holder>& between, const Holder& server,
            const std::string& host, Time when = kNow) {
  X509_STORE* const trusted = X509_STORE_new();
  X509_STORE_add_cert(trusted, root.certificate.get());
  STACK_OF(X509)* const shown = sk_X509_new_null();
  for (const Holder& each : between) sk_X509_push(shown, each.certificate.get());
  X509_STORE_CTX* const check = X509_STORE_CTX_new();
  X509_STORE_CTX_init(check, trusted, server.certificate.get(), shown);
  X509_STORE_CTX_set_flags(check, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
  X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_SERVER);
  X509_STORE_CTX_set_time(check, 0, std::chrono::system_clock::to_time_t(when));
  X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(check), host.c_str(), host.size());
  X509_verify_cert(check);
  const int error = X509_STORE_CTX_get_error(check);
  X509_STORE_CTX_free(check);
  sk_X509_free(shown);
  X509_STORE_free(trusted);
  return error;
}

struct Chain : ::testing::Test {
  Holder root = a_root();
  Holder middle = must(issued_by(root, Role::kIntermediate, "A gateway"));
  Holder server = must(issued_by(middle, Role::kServer, "example.com"));
};

TEST_F(Chain, IsGoodForItsOneNameAndItsTime) {
  EXPECT_EQ(verdict(root, {middle}, server, "example.com"), X509_V_OK);
  EXPECT_EQ(verdict(root, {middle}, server, "www.example.com"), X509_V_ERR_HOSTNAME_MISMATCH);
  EXPECT_EQ(verdict(root, {middle}, server, "example.com", kNow + 61min), X509_V_ERR_CERT_HAS_EXPIRED);
  EXPECT_EQ(verdict(root, {middle}, server, "example.com", kNow - 61min), X509_V_ERR_CERT_NOT_YET_VALID);
}

TEST_F(Chain, HoldsUnderAnyRootWithTheSameKeyAndNoOther) {
  const Holder again = a_root(must(PrivateKey::from_bytes(root.key.bytes())));
  EXPECT_NE(again.certificate.der(), root.certificate.der());
  EXPECT_EQ(verdict(again, {middle}, server, "example.com"), X509_V_OK);
  EXPECT_NE(verdict(a_root(), {middle}, server, "example.com"), X509_V_OK);
}

TEST(ConstrainedRoot, VouchesOnlyForItsHostsAndTheNamesBelowThem) {
  const PrivateKey key = PrivateKey::random();
  Certificate::Subject limited = subject(Role::kRoot, "A root");
  limited.hosts = {"ours.test", "127.0.0.1", "::1"};
  const Holder root{key, must(Certificate::self_sign(limited, key))};
  const auto verdict_with = [&](const std::string& host) {
    Certificate::Subject server = subject(Role::kServer, "ours.test");
    server.hosts = {host};
    return verdict(root, {}, {key, must(Certificate::issue(server, key, root.certificate, key))},
                   "ours.test");
  };
  for (const char* host : {"a.ours.test", "*.ours.test", "127.0.0.1", "::1"}) {
    EXPECT_EQ(verdict_with(host), X509_V_OK) << host;
  }
  for (const char* host : {"theirs.test", "yours.test", "127.0.0.2", "::2"}) {
    EXPECT_EQ(verdict_with(host), X509_V_ERR_PERMITTED_VIOLATION) << host;
  }
}

TEST_F(Chain, CannotBeMadeLonger) {
  const Holder below = must(issued_by(middle, Role::kIntermediate, "Another"));
  EXPECT_EQ(verdict(root, {middle, below}, must(issued_by(below, Role::kServer, "a.test")), "a.test"),
            X509_V_ERR_PATH_LENGTH_EXCEEDED);
  EXPECT_NE(verdict(root, {middle, server}, must(issued_by(server, Role::kServer, "a.test")), "a.test"),
            X509_V_OK);
}

TEST_F(Chain, TakesAHostNameOf253Bytes) {
  const std::string label = std::string(62, 'a') + ".";
  const std::string longest = label + label + label + label + "b";
  EXPECT_EQ(verdict(root, {middle}, must(issued_by(middle, Role::kServer, longest)), longest), X509_V_OK);
  EXPECT_THAT(issued_by(middle, Role::kServer, longest + "b"), FailsWith(Code::kInvalid, "253"));
  EXPECT_FALSE(issued_by(middle, Role::kServer, ""));
  EXPECT_FALSE(issued_by(middle, Role::kServer, std::string{"a\0b", 3}));
}

TEST_F(Chain, NeverRepeatsASerialNumber) {
  const Holder other = must(issued_by(middle, Role::kServer, "example.com"));
  EXPECT_NE(X509_issuer_and_serial_cmp(server.certificate.get(), other.certificate.get()), 0);
}

TEST_F(Chain, ComesBackFromDerWholeOrNotAtAll) {
  const std::string der = server.certificate.der();
  EXPECT_EQ(must(Certificate::from_der(der)).pem(), server.certificate.pem());
  for (const std::string& damaged : {der.substr(0, der.size() - 1), der + "x", std::string{}}) {
    EXPECT_THAT(Certificate::from_der(damaged), FailsWith(Code::kInvalid, "certificate"));
  }
}

TEST(PrivateKey, ComesFromAny32Bytes) {
  for (const char byte : {'\0', '\xff'}) {
    const PrivateKey key = must(PrivateKey::from_bytes(std::string(32, byte)));
    const Holder root = a_root(key);
    EXPECT_EQ(X509_verify(root.certificate.get(), must(PrivateKey::from_bytes(key.bytes())).get()), 1);
  }
  EXPECT_FALSE(PrivateKey::from_bytes(std::string(31, 'x')));
  EXPECT_FALSE(PrivateKey::from_bytes(std::string(33, 'x')));
}

}  // namespace
}  // namespace airlock
