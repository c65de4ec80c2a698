#include "control/snapshots.h"

#include <set>

#include "base/defer.h"
#include "base/log.h"
#include "store/housekeeping.h"
#include "store/snapshots.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr Duration kRetryDelay = 1min;

}  // namespace

Task<Result<Snapshot>> Snapshots::get(TenantId tenant, SnapshotId id) {
  co_return co_await store_.read([&](Database& db) { return store::get_snapshot(db, tenant, id); });
}

Task<Result<Page<Snapshot>>> Snapshots::list(TenantId tenant, SnapshotFilter filter, PageRequest page) {
  co_return co_await store_.read(
      [&](Database& db) { return store::list_snapshots(db, tenant, filter, page); });
}

Task<Result<>> Snapshots::remove(TenantId tenant, SnapshotId id) {
  CO_TRY(co_await store_.write_even_if_full(Survives::kPowerCut, [&](Database& db) -> Result<> {
    TRY(store::get_snapshot(db, tenant, id));
    return store::delete_snapshot(db, tenant, id);
  }));
  collect_soon();
  co_return Result<>{};
}

Task<Result<std::optional<std::string>>> Snapshots::verify(TenantId tenant, SnapshotId id) {
  CO_TRY(const Snapshot snapshot, co_await get(tenant, id));
  if (verifications_ >= kMostVerifications) {
    co_return fail(Code::kExhausted, "{} snapshots are waiting to be verified; try again", verifications_);
  }
  ++verifications_;
  const Defer leave{[this] { --verifications_; }};
  const auto turn = co_await verifying_.lock();
  const auto verified = co_await node_.verify_snapshot({tenant, snapshot.content});
  if (verified) co_return std::nullopt;
  if (verified.error().code == Code::kUnavailable) co_return Failure{verified.error()};
  CO_TRY(co_await get(tenant, id));  // One that was removed meanwhile is not damaged.
  co_return verified.error().message;
}

Task<Result<>> Snapshots::report_unknown() {
  CO_TRY(const auto stored, co_await node_.list_snapshots());
  CO_TRY(const auto contents, co_await store_.read(&store::all_snapshot_contents));
  const std::set<StoredSnapshot> known{contents.begin(), contents.end()};
  for (const StoredSnapshot& snapshot : stored) {
    if (!known.contains(snapshot))
      log::warning("keeping {}, which the database does not know", snapshot.id.text());
  }
  co_return Result<>{};
}

void Snapshots::collect_soon() {
  wanted_ = true;
  changed_.notify_all();
}

void Snapshots::start() { collector_.spawn(keep_collecting()); }

Task<> Snapshots::shut_down() {
  stopping_ = true;
  changed_.notify_all();
  co_await collector_.join();
}

Task<> Snapshots::keep_collecting() {
  while (std::exchange(wanted_, false)) {
    const auto collected = co_await collect();
    if (collected) {
      co_await wait_until_wanted();
    } else {
      log::warning("remove old snapshots: {}", collected.error().message);
      co_await race(wait_until_wanted(), clock_.sleep(kRetryDelay));
      wanted_ = wanted_ || !stopping_;
    }
  }
}

Task<> Snapshots::wait_until_wanted() {
  while (!wanted_ && !stopping_) co_await changed_.wait();
}

// One that cannot be removed holds up no other.
Task<Result<>> Snapshots::collect() {
  CO_TRY(const auto dead,
         co_await store_.write_even_if_full(Survives::kPowerCut, &store::find_dead_snapshots));
  Result<> outcome;
  for (const auto& [tenant, id] : dead) {
    if (auto erased = co_await erase(tenant, id); !erased) outcome = std::move(erased);
  }
  co_return outcome;
}

// Content is shared only from a row that is in use, so none can gain a sharer here.
Task<Result<>> Snapshots::erase(TenantId tenant, SnapshotId id) {
  CO_TRY(const auto content,
         co_await store_.read([&](Database& db) { return store::unshared_content(db, tenant, id); }));
  if (content) CO_TRY(co_await node_.remove_snapshot({tenant, *content}));
  co_return co_await store_.write_even_if_full(
      Survives::kCrash, [&](Database& db) { return store::erase_snapshot(db, tenant, id); });
}

}  // namespace airlock::control
