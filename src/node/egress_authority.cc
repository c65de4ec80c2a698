#include "node/egress_authority.h"

#include "base/certificate.h"
#include "base/crypto.h"
#include "snapshot/box.h"

namespace airlock::node {
namespace {

using std::chrono::January;
using std::chrono::sys_days;

// Guests keep the root that they were given, so its name and its labels can never change.
constexpr const char* kRootName = "Airlock egress root";
constexpr std::string_view kKeyLabel = "egress root key";
constexpr std::string_view kKeyIdLabel = "egress root id";
constexpr sys_days kRootBegins{January / 1 / 2020};
constexpr sys_days kRootEnds{January / 1 / 2120};

constexpr size_t kKeyIdDigits = 32;
constexpr Duration kClockSkew = 24h;

std::string derived(std::string_view master_key, std::string_view label) {
  const snapshot::Key bytes = snapshot::keyed_hash(master_key, label, "");
  return {bytes.begin(), bytes.end()};
}

}  // namespace

struct EgressAuthority::Signer {
  PrivateKey key;
  Certificate certificate;
};

Result<EgressAuthority> EgressAuthority::derive(std::string_view master_key) {
  TRY(const PrivateKey key, PrivateKey::from_bytes(derived(master_key, kKeyLabel)));
  const Certificate::Subject subject{
      .role = Certificate::Role::kRoot, .name = kRootName, .not_before = kRootBegins, .not_after = kRootEnds};
  TRY(const Certificate root, Certificate::self_sign(subject, key));
  EgressAuthority authority;
  authority.signer_ = std::make_shared<const Signer>(key, root);
  authority.root_ = {.key_id = to_hex(derived(master_key, kKeyIdLabel)).substr(0, kKeyIdDigits),
                     .pem = root.pem()};
  return authority;
}

Result<EgressAuthority::Intermediate> EgressAuthority::issue(Time now) const {
  const PrivateKey key = PrivateKey::random();
  // A name of its own, so that a client that remembers one intermediate never takes it for the next.
  const Certificate::Subject subject{.role = Certificate::Role::kIntermediate,
                                     .name = "Airlock gateway " + to_hex(random_bytes(8)),
                                     .not_before = now - kClockSkew,
                                     .not_after = now + kLifetime};
  TRY(const Certificate issued, Certificate::issue(subject, key, signer_->certificate, signer_->key));
  return Intermediate{.certificate = issued.der(), .key = key.bytes()};
}

}  // namespace airlock::node
