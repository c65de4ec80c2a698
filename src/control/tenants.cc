#include "control/tenants.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "model/api_key.h"
#include "store/cluster.h"
#include "store/store.h"
#include "store/tenants.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr std::string_view kList = "tenants";

// Measuring looks at every file of the store. So an old figure is good enough to let a request through, but
// not to refuse it, or to show.
constexpr Duration kOldMeasure = 1min;
constexpr Duration kFreshMeasure = 1s;

bool has_stored_its_fill(const Tenant& tenant) {
  return tenant.limits.contains(Quota::kStoredBytes) &&
         tenant.used.at(Quota::kStoredBytes) >= tenant.limits.at(Quota::kStoredBytes);
}

Tenant unused(store::TenantRow row) {
  using enum Quota;
  return {.id = std::move(row.id),
          .created_at = row.created_at,
          .limits = std::move(row.limits),
          .used = {{kSandboxes, 0}, {kVcpu, 0}, {kMemoryMib, 0}, {kDiskMib, 0}, {kStoredBytes, 0}}};
}

}  // namespace

Task<Result<>> Tenants::load() {
  CO_TRY(auto rows, co_await store_.write_even_if_full(
                        Survives::kPowerCut,
                        [now = clock_.now()](Database& db) -> Result<std::vector<store::TenantRow>> {
                          TRY(store::ensure_tenant(db, default_tenant(), now));
                          return store::read_all_tenants(db);
                        }));
  for (const store::TenantRow& row : rows) accounts_.emplace(row.id, std::make_shared<Account>(unused(row)));
  co_return Result<>{};
}

Task<Result<>> Tenants::refresh() {
  CO_TRY(const auto rows, co_await store_.read(&store::read_all_tenants));
  for (const store::TenantRow& row : rows) {
    std::shared_ptr<Account>& account = accounts_[row.id];
    if (!account) account = std::make_shared<Account>(unused(row));
    account->tenant.limits = row.limits;
  }
  co_return Result<>{};
}

// By their records, and so without builders and creates that wait for room.
Task<Result<>> Tenants::measure_the_unowned() {
  CO_TRY(co_await refresh());
  CO_TRY(auto usage, co_await store_.read(&store::read_all_usage));
  for (const auto& [id, account] : accounts_) {
    if (owns_(id)) continue;
    for (auto& [quota, used] : account->tenant.used)
      used = quota == Quota::kStoredBytes ? used : usage[id][quota];
  }
  co_return Result<>{};
}

Task<Result<Tenant>> Tenants::create(TenantId tenant, QuotaChange quotas) {
  CO_TRY(validate_tenant_name(tenant.name));
  CO_TRY(validate(quotas));
  if (accounts_.size() >= kMostTenants)
    co_return fail(Code::kConflict, "there are {} tenants already", kMostTenants);
  store::TenantRow row{.id = tenant, .created_at = clock_.now()};
  CO_TRY(row.limits, co_await store_.write(Survives::kPowerCut, [&](Database& db) -> Result<Amounts> {
    TRY(const bool is_new, store::ensure_tenant(db, tenant, row.created_at));
    if (!is_new) return fail(Code::kAlreadyExists, "there is a tenant {} already", tenant.name);
    return store::change_quotas(db, tenant, quotas);
  }));
  accounts_.emplace(tenant, std::make_shared<Account>(unused(row)));
  co_return unused(row);
}

Task<Result<Tenant>> Tenants::change_quotas(TenantId tenant, QuotaChange change) {
  CO_TRY(validate(change));
  if (!exists(tenant)) co_return no_such_tenant(tenant);
  CO_TRY(Amounts limits, co_await store_.write(Survives::kPowerCut, [&](Database& db) {
    return store::change_quotas(db, tenant, change);
  }));
  accounts_.at(tenant)->tenant.limits = std::move(limits);
  co_return co_await get(tenant);
}

Task<Result<Tenant>> Tenants::get(TenantId tenant) {
  if (!exists(tenant)) co_return no_such_tenant(tenant);
  co_await measure_storage_to_show();
  co_return accounts_.at(tenant)->tenant;
}

Task<Result<Page<Tenant>>> Tenants::list(PageRequest page) {
  CO_TRY(const size_t size, page_size(page));
  CO_TRY(const std::string after, page.cursor ? parse_cursor(kList, *page.cursor) : std::string{});
  if (owns_) CO_TRY(co_await measure_the_unowned());
  co_await measure_storage_to_show();
  Page<Tenant> found;
  for (auto next = accounts_.upper_bound({after}); next != accounts_.end(); ++next) {
    if (found.items.size() == size) {
      found.next_cursor = make_cursor(kList, found.items.back().id.name);
      break;
    }
    found.items.push_back(next->second->tenant);
  }
  co_return found;
}

Task<std::vector<Tenant>> Tenants::all() {
  co_await measure_storage_to_show();
  std::vector<Tenant> tenants;
  tenants.reserve(accounts_.size());
  for (const auto& [id, account] : accounts_) {
    if (!owns_ || owns_(id)) tenants.push_back(account->tenant);
  }
  co_return tenants;
}

Failure Tenants::refuse(const Tenant& tenant, Quota quota, std::string_view problem) {
  metrics_.count_refusal(tenant.id, quota);
  Failure failure = quota_exceeded(fmt::format("tenant {} is held to its quota {} of {}: {}", tenant.id.name,
                                               name_of(quota), tenant.limits.at(quota), problem));
  failure.error().details.push_back({"quota", std::string{name_of(quota)}});
  return failure;
}

Result<> Tenants::check_room(const TenantId& id, const Amounts& wanted) {
  if (!exists(id)) return no_such_tenant(id);
  const Tenant& tenant = accounts_.at(id)->tenant;
  for (const auto& [quota, amount] : wanted) {
    const int64_t used = tenant.used.at(quota);
    if (tenant.limits.contains(quota) && used + amount > tenant.limits.at(quota)) {
      return refuse(tenant, quota, fmt::format("it uses {}, and this needs {} more", used, amount));
    }
  }
  return {};
}

Tenants::Claim Tenants::claim(const TenantId& tenant, Amounts amounts) {
  const std::shared_ptr<Account> account = accounts_.at(tenant);
  for (const auto& [quota, amount] : amounts) account->tenant.used[quota] += amount;
  return {account.get(), [account, amounts = std::move(amounts)](void*) {
            for (const auto& [quota, amount] : amounts) account->tenant.used[quota] -= amount;
          }};
}

Task<Result<>> Tenants::check_storage(TenantId id) {
  if (!exists(id)) co_return no_such_tenant(id);
  const Tenant& tenant = accounts_.at(id)->tenant;
  if (!tenant.limits.contains(Quota::kStoredBytes)) co_return Result<>{};
  CO_TRY(co_await measure_storage(has_stored_its_fill(tenant) ? kFreshMeasure : kOldMeasure));
  if (!has_stored_its_fill(tenant)) co_return Result<>{};
  co_return refuse(tenant, Quota::kStoredBytes,
                   fmt::format("it has stored {}; delete snapshots, suspended sandboxes or templates",
                               tenant.used.at(Quota::kStoredBytes)));
}

void Tenants::note_stored(const TenantId& tenant, uint64_t bytes) {
  accounts_.at(tenant)->tenant.used[Quota::kStoredBytes] += static_cast<int64_t>(bytes);
}

Task<Result<>> Tenants::measure_storage(Duration age) {
  const auto is_recent = [&] { return std::chrono::abs(clock_.now() - measured_at_) < age; };
  if (is_recent()) co_return Result<>{};
  const auto turn = co_await measuring_.lock();
  if (is_recent()) co_return Result<>{};
  CO_TRY(auto stored, co_await node_.stored_bytes());
  for (const auto& [id, account] : accounts_) {
    account->tenant.used[Quota::kStoredBytes] = static_cast<int64_t>(stored[id]);
  }
  measured_at_ = clock_.now();
  co_return Result<>{};
}

Task<> Tenants::measure_storage_to_show() {
  const Result<> measured = co_await measure_storage(kFreshMeasure);
  if (!measured) log::warning("measure what the tenants have stored: {}", measured.error().message);
}

Duration Tenants::pace_refusal(const TenantId& tenant) {
  Time& last = accounts_.at(tenant)->last_refusal;
  const Time now = clock_.now();
  const Time next = std::max(last, now) + kRefusalInterval;
  last = std::min<Time>(next, now + kLongestRefusal);
  if (last == next) return last - now;
  // With no turn left, those that came together would leave together, and come back as one burst for ever.
  const auto share = static_cast<unsigned char>(random_bytes(1).front());
  return kLongestRefusal - kLongestRefusal * share / 512;
}

Result<Tenants::Claim> Tenants::take_seat(const TenantId& tenant) {
  Account& account = *accounts_.at(tenant);
  if (are_several() && seats_ + account.seats >= kSharedSeats) {
    return fail(Code::kExhausted, "tenant {} has {} requests and streams under way; end some", tenant.name,
                account.seats);
  }
  ++seats_;
  ++account.seats;
  return Claim{&account, [this, &account](void*) {
                 --seats_;
                 --account.seats;
               }};
}

Result<> Tenants::count_request(const TenantId& id) {
  Account& account = *accounts_.at(id);
  const auto limit = account.tenant.limits.find(Quota::kRequestsPerSecond);
  if (limit == account.tenant.limits.end()) return {};
  const Time now = clock_.now();
  account.paid_until = std::clamp<Time>(account.paid_until, now, now + 1s);  // The clock may have gone back.
  const Time next = account.paid_until + Duration{1s} / limit->second;
  if (next > now + 1s) {
    metrics_.count_refusal(id, Quota::kRequestsPerSecond);
    Failure failure =
        fail(Code::kExhausted, "tenant {} may send {} requests a second", id.name, limit->second);
    failure.error().details.push_back({"quota", std::string{name_of(Quota::kRequestsPerSecond)}});
    return failure;
  }
  account.paid_until = next;
  return {};
}

}  // namespace airlock::control
