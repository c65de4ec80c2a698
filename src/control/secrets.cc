#include "control/secrets.h"

#include <string_view>
#include <utility>

#include "base/defer.h"
#include "control/sealing.h"
#include "control/supervisor.h"
#include "model/egress/compile.h"
#include "store/secrets.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr std::string_view kList = "secrets";

Result<SecretRecord> find_record(const Grants::Tenancy& tenancy, const std::string& name) {
  TRY(egress::check_secret_name(name));
  const auto found = tenancy.secrets.find(name);
  if (found == tenancy.secrets.end()) return fail(Code::kNotFound, "there is no secret {}", name);
  return found->second.record;
}

Result<SecretRecord> next_record(const Grants::Tenancy& tenancy, const std::string& name, Time now) {
  if (auto record = find_record(tenancy, name)) {
    ++record->version;
    record->updated_at = now;
    return record;
  }
  if (tenancy.secrets.size() >= kMostSecrets) {
    return fail(Code::kConflict, "there are {} secrets already; delete some", tenancy.secrets.size());
  }
  return SecretRecord{.id = Uuid::random(), .name = name, .created_at = now, .updated_at = now};
}

std::string user_of(const Fleet& fleet, const TenantId& tenant, const SecretRecord& secret) {
  for (const auto& [id, supervisor] : fleet.supervisors) {
    const HeldPolicy& policy = supervisor->network()->policy();
    if (supervisor->tenant() == tenant && policy && uses(*policy, secret)) return "sandbox " + id.text();
  }
  return "a request that is under way";
}

Failure in_use(const SecretRecord& secret, std::string_view user) {
  Failure failure =
      fail(Code::kConflict, "the secret {} is used by the network policy of {}", secret.name, user);
  failure.error().details = {{"reason", "secret_in_use"}};
  return failure;
}

}  // namespace

Task<Result<SecretRecord>> Secrets::put(TenantId tenant, std::string name, std::string value,
                                        PutOptions options) {
  CO_TRY(egress::check_secret_name(name));
  CO_TRY(egress::check_secret_value(value));
  if (const auto& metadata = options.metadata) CO_TRY(validate(Metadata{metadata->begin(), metadata->end()}));
  Mutex::Lock turn = co_await writers_.lock(tenant.name);
  Grants::Tenancy& tenancy = fleet_.grants.of(tenant);
  if (options.exists == true) CO_TRY(find_record(tenancy, name));
  if (options.exists == false && tenancy.secrets.contains(name)) {
    co_return fail(Code::kAlreadyExists, "there is a secret {} already", name);
  }
  store::SealedSecret secret;
  CO_TRY(secret.record, next_record(tenancy, name, fleet_.clock.now()));
  if (options.metadata) secret.record.metadata = *std::move(options.metadata);
  CO_TRY(secret.sealed, seal(fleet_.grants.master_key(), tenant, secret.record, value));
  CO_TRY(co_await fleet_.store.write(Survives::kPowerCut,
                                     [&](Database& db) { return store::put_secret(db, tenant, secret); }));
  tenancy.secrets[name] = secret;
  turn.reset();

  auto changing = fleet_.refresh_networks(
      tenant, [&](const egress::Document& policy) { return uses(policy, secret.record); });
  CO_TRY(co_await wait_until_in_force(std::move(changing)));
  co_return secret.record;
}

Task<Result<SecretRecord>> Secrets::get(TenantId tenant, std::string name) {
  co_return find_record(fleet_.grants.of(tenant), name);
}

Task<Result<SecretRecord>> Secrets::get(TenantId tenant, Uuid id) {
  for (const auto& [name, secret] : fleet_.grants.of(tenant).secrets) {
    if (secret.record.id == id) co_return secret.record;
  }
  co_return fail(Code::kNotFound, "there is no secret with that id");
}

Task<Result<Page<SecretRecord>>> Secrets::list(TenantId tenant, PageRequest page) {
  CO_TRY(const size_t size, page_size(page));
  std::string after;
  if (page.cursor) {
    CO_TRY(after, parse_cursor(kList, *page.cursor));
  }
  const auto& secrets = fleet_.grants.of(tenant).secrets;
  Page<SecretRecord> found;
  auto next = secrets.upper_bound(after);
  for (; next != secrets.end() && found.items.size() < size; ++next)
    found.items.push_back(next->second.record);
  if (next != secrets.end()) found.next_cursor = make_cursor(kList, found.items.back().name);
  co_return found;
}

Task<Result<>> Secrets::remove(TenantId tenant, std::string name) {
  CO_TRY(co_await erase(tenant, name));
  // No policy names it, but one that did may still be on its way out of a gateway.
  co_return co_await wait_until_in_force(
      fleet_.refresh_networks(tenant, [](const egress::Document&) { return false; }));
}

// From the check on, no policy that names it is accepted.
Task<Result<>> Secrets::erase(const TenantId& tenant, const std::string& name) {
  const Mutex::Lock turn = co_await writers_.lock(tenant.name);
  Grants::Tenancy& tenancy = fleet_.grants.of(tenant);
  CO_TRY(const SecretRecord secret, find_record(tenancy, name));
  if (fleet_.grants.is_held(tenant, secret)) co_return in_use(secret, user_of(fleet_, tenant, secret));
  tenancy.leaving = secret.id;
  const Defer decided{[&] { tenancy.leaving.reset(); }};
  CO_TRY(co_await fleet_.store.write_even_if_full(
      Survives::kPowerCut, [&](Database& db) { return store::erase_secret(db, tenant, name); }));
  tenancy.secrets.erase(name);
  co_return Result<>{};
}

}  // namespace airlock::control
