#include "cluster/directory.h"

#include "api/e2b/control_plane.h"
#include "api/e2b/envd/signature.h"
#include "api/e2b/wire.h"
#include "api/ingress/address.h"
#include "base/crypto.h"
#include "base/defer.h"
#include "control/keys.h"
#include "store/cluster.h"
#include "store/keys.h"
#include "store/shards.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

using store::Database;

// Each API reads only its own header.
std::string_view key_in(const http::Request& request) {
  if (api::e2b::ControlPlane::serves(request)) return request.headers.get("X-API-Key").value_or("");
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = request.headers.get("Authorization").value_or("");
  return value.starts_with(kScheme) ? value.substr(kScheme.size()) : "";
}

}  // namespace

// In the order of Api::handle.
Clue Clue::of(const http::Request& request, std::string_view domain) {
  const auto address = api::ingress::find_address(request.headers, domain);
  if (!address) return {};
  if (const auto& port = *address) {
    const auto sandbox = api::e2b::parse_sandbox_id(port->sandbox);
    return sandbox ? Clue{*sandbox} : Clue{};
  }
  std::span<const std::string> path = request.segments;
  if (path.empty()) return {};
  if (request.method != "OPTIONS" && api::e2b::envd::is_signed(request)) return {.is_only_signed = true};
  const auto lies_under = [&](std::initializer_list<std::string_view> folder) {
    return path.size() > folder.size() && std::ranges::equal(folder, path.first(folder.size()));
  };
  if (lies_under({"v1", "sessions"})) {
    const auto session = SessionId::parse(path[2]);
    return session ? Clue{*session} : Clue{};
  }
  if (lies_under({"v3", "templates", "uploads"})) {
    return {TenantId{from_hex(request.parameter("tenant").value_or("")).value_or("")}};
  }
  auto hash = control::hash_of_key(std::string{key_in(request)});
  if (!hash) return {};
  if (lies_under({"api", "v1"})) path = path.subspan(1);
  return {.whose = KeyHash{*std::move(hash)},
          .about = lies_under({"v1", "tenants"}) ? std::optional{TenantId{path[2]}} : std::nullopt,
          .is_scrape = request.path == "/metrics"};
}

// When the recent fill half the room, the older are forgotten.
template <typename LookUp>
Task<Result<std::optional<Directory::Owner>>> Directory::recall(std::string name, LookUp look_up) {
  if (const auto found = recent_.find(name); found != recent_.end()) co_return found->second;
  std::optional<Owner> owner;
  if (const auto found = older_.find(name); found != older_.end()) {
    owner = found->second;
  } else {
    if (look_ups_ >= kMostLookUps)
      co_return fail(Code::kUnavailable, "too many requests are waiting for the database");
    ++look_ups_;
    const Defer done{[this] { --look_ups_; }};
    CO_TRY(owner, co_await store_.read(std::move(look_up)));
  }
  if (recent_.size() >= kMostRemembered / 2) older_ = std::exchange(recent_, {});
  if (owner) recent_.emplace(std::move(name), *owner);
  co_return owner;
}

Task<Result<std::optional<int>>> Directory::find_shard(Clue clue) {
  const auto by_id = [this](auto id) {
    return recall(id.text(), [id](Database& db) -> Result<std::optional<Owner>> {
      TRY(const auto tenant, store::find_tenant_of(db, id));
      return tenant ? std::optional{Owner{store::shard_of(*tenant)}} : std::nullopt;
    });
  };
  std::optional<Owner> owner;
  if (const auto* const sandbox = std::get_if<SandboxId>(&clue.whose)) {
    CO_TRY(owner, co_await by_id(*sandbox));
  } else if (const auto* const session = std::get_if<SessionId>(&clue.whose)) {
    CO_TRY(owner, co_await by_id(*session));
  } else if (const auto* const tenant = std::get_if<TenantId>(&clue.whose)) {
    owner = {store::shard_of(*tenant)};
  } else if (const auto* const shown = std::get_if<Clue::KeyHash>(&clue.whose)) {
    CO_TRY(owner, co_await recall(shown->hash, [shown](Database& db) -> Result<std::optional<Owner>> {
             TRY(const auto key, store::find_key(db, shown->hash));
             return key ? std::optional{Owner{store::shard_of(key->tenant), key->rank() == Role::kOperator}}
                        : std::nullopt;
           }));
  }
  if (!owner) co_return store::shard_of(default_tenant());
  if (owner->is_operator && clue.is_scrape) co_return std::nullopt;
  co_return owner->is_operator&& clue.about ? store::shard_of(*clue.about) : owner->shard;
}

}  // namespace airlock::cluster
