// Tenants, and what they have taken of their quotas.
//
// A check and its claim have no wait between them, so no number of requests at once gets past a quota.
// Lowering one takes nothing away: it only refuses more.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "control/metrics.h"
#include "model/node.h"
#include "model/page.h"
#include "model/quota.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

inline constexpr size_t kMostTenants = 10'000;

// Requests that are under way at once. Of a server with several tenants, one gets half of what the others
// leave.
inline constexpr size_t kSharedSeats = 1536;

// A tenant's refusals are answered one in each interval, and none waits longer than the second.
inline constexpr Duration kRefusalInterval = 20ms;
inline constexpr Duration kLongestRefusal = 1s;

struct Tenant {
  TenantId id;
  Time created_at;
  Amounts limits;
  Amounts used;  // Of all but the rate.
};

class Tenants {
 public:
  using Claim = std::shared_ptr<void>;  // Given back when dropped.

  // A shard knows of every tenant, but keeps the accounts only of those that it owns.
  using Owns = std::function<bool(const TenantId&)>;

  Tenants(store::Store& store, Node& node, Clock& clock, Metrics& metrics, Owns owns = nullptr)
      : store_{store}, node_{node}, clock_{clock}, metrics_{metrics}, owns_{std::move(owns)} {}

  // Also makes the default tenant.
  Task<Result<>> load();

  // Learns what other shards have done to tenants and their quotas.
  Task<Result<>> refresh();

  Task<Result<Tenant>> create(TenantId tenant, QuotaChange quotas);
  Task<Result<Tenant>> change_quotas(TenantId tenant, QuotaChange change);
  bool exists(const TenantId& tenant) const { return accounts_.contains(tenant); }
  bool are_several() const { return accounts_.size() > 1; }
  Task<Result<Tenant>> get(TenantId tenant);
  Task<Result<Page<Tenant>>> list(PageRequest page);  // By name.
  Task<std::vector<Tenant>> all();                    // That it owns.

  // quota_exceeded, with the detail `quota`, unless the tenant has room for that much more.
  Result<> check_room(const TenantId& tenant, const Amounts& wanted);
  Claim claim(const TenantId& tenant, Amounts amounts);

  // Likewise, unless it has stored less than it may. How much a snapshot adds shows only afterwards.
  Task<Result<>> check_storage(TenantId tenant);
  void note_stored(const TenantId& tenant, uint64_t bytes);

  // kExhausted past the tenant's rate. One second's worth may come at once, and a refusal is not counted.
  Result<> count_request(const TenantId& tenant);

  // How long the answer to a refused request is to wait, so that a client which sends again at once, on any
  // number of connections, costs the other tenants little.
  Duration pace_refusal(const TenantId& tenant);

  // For as long as a request lasts. kExhausted past the tenant's part of kSharedSeats.
  Result<Claim> take_seat(const TenantId& tenant);

 private:
  struct Account {
    Tenant tenant;
    Time paid_until = {};  // Each request moves this on by its share of a second.
    Time last_refusal = {};
    size_t seats = 0;
  };

  Failure refuse(const Tenant& tenant, Quota quota, std::string_view problem);

  // Asks the node, unless it has been asked within `age`.
  Task<Result<>> measure_storage(Duration age);
  Task<> measure_storage_to_show();
  Task<Result<>> measure_the_unowned();

  store::Store& store_;
  Node& node_;
  Clock& clock_;
  Metrics& metrics_;
  Owns owns_;  // Null for all.
  std::map<TenantId, std::shared_ptr<Account>> accounts_;
  size_t seats_ = 0;
  Mutex measuring_;
  Time measured_at_;
};

}  // namespace airlock::control
