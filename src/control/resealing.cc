#include "control/resealing.h"

#include "base/text.h"
#include "control/sealing.h"
#include "store/maintenance.h"
#include "store/policies.h"

namespace airlock::control {
namespace {

template <typename T>
Result<bool> was_opened(const Result<T>& opened) {
  if (opened || is_unreadable_secret(opened.error())) return opened.has_value();
  return Failure{opened.error()};
}

Result<> reseal_secret(std::string_view from, std::string_view to, const TenantId& tenant,
                       store::SealedSecret& secret) {
  const auto value = unseal(from, tenant, secret.record, secret.sealed);
  TRY(const bool opened, was_opened(value));
  if (!opened) return {};
  TRY(secret.sealed, seal(to, tenant, secret.record, *value));
  return {};
}

Result<> reseal_policy(std::string_view from, std::string_view to, const TenantId& tenant,
                       std::string& text) {
  TRY(const egress::Document kept, store::read_policy(text));
  const auto whole = unseal(from, tenant, kept);
  TRY(const bool opened, was_opened(whole));
  if (!opened || kept.sealed.empty()) return {};
  TRY(const egress::Document sealed, seal(to, tenant, *whole));
  TRY(text, store::text_to_store(sealed));
  return {};
}

}  // namespace

Result<std::map<std::string, Result<bool>>> try_sealed(store::Database& db, std::string_view master_key) {
  std::map<std::string, Result<bool>> outcomes;
  const auto note = [&](const TenantId& tenant, std::string_view what, Result<bool> outcome) {
    outcomes[printable(fmt::format("{} of tenant {}", what, tenant.name))] = std::move(outcome);
    return Result<>{};
  };
  const auto try_secret = [&](const TenantId& tenant, const store::SealedSecret& secret) {
    return note(tenant, "the secret " + secret.record.name,
                was_opened(unseal(master_key, tenant, secret.record, secret.sealed)));
  };
  const auto try_policy = [&](const TenantId& tenant, const std::string& owner, const std::string& text) {
    const auto kept = store::read_policy(text);
    if (kept && kept->sealed.empty()) return Result<>{};
    return note(tenant, owner, was_opened(kept ? unseal(master_key, tenant, *kept) : kept));
  };
  TRY(store::visit_sealed(db, {.secret = try_secret, .policy = try_policy}));
  return outcomes;
}

Result<> reseal(store::Database& db, std::string_view from, std::string_view to) {
  const store::SealedVisitor visitor{
      .secret = std::bind_front(reseal_secret, from, to),
      .policy = [&](const TenantId& tenant, const std::string& /*owner*/, std::string& text) {
        return reseal_policy(from, to, tenant, text);
      }};
  TRY(db.transact(store::Survives::kPowerCut, [&](store::Database&) -> Result<> {
    TRY(store::visit_sealed(db, visitor));
    return store::forget_keyed_caches(db);
  }));
  return store::scrub(db);
}

}  // namespace airlock::control
