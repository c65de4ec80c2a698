#include "link/trust.h"

#include "base/crypto.h"

namespace airlock::link {
namespace {

using std::chrono::January;
using std::chrono::sys_days;

// Members of other versions must arrive at the same root.
constexpr const char* kRootName = "Airlock cluster root";
constexpr std::string_view kKeyLabel = "cluster root key";

// Whoever could steal a member's key has the root's as well, so an expiry would only make clocks matter.
constexpr sys_days kBegins{January / 1 / 1970};
constexpr sys_days kEnds{January / 1 / 2120};

}  // namespace

Result<Trust> Trust::derive(std::string_view master_key) {
  TRY(const PrivateKey root_key,
      PrivateKey::from_bytes(from_hex(hmac_sha256(master_key, kKeyLabel)).value_or("")));
  TRY(const Certificate root,
      Certificate::self_sign(
          {.role = Certificate::Role::kRoot, .name = kRootName, .not_before = kBegins, .not_after = kEnds},
          root_key));
  const PrivateKey key = PrivateKey::random();
  TRY(Certificate own,
      Certificate::issue({.name = "member.airlock.internal", .not_before = kBegins, .not_after = kEnds}, key,
                         root, root_key));
  const http::Identity identity{{std::move(own)}, key};
  TRY(auto server, http::TlsServer::mutual(identity, root));
  TRY(auto client, http::TlsClient::mutual(identity, root));
  return Trust{std::move(server), std::move(client)};
}

}  // namespace airlock::link
