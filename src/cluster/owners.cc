#include "cluster/owners.h"

#include <random>

#include "base/log.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

using store::Database;
using store::Survives;

constexpr Duration kInterval = 250ms;

// An owner that has only lost its connection gets this long to make another.
constexpr Duration kTimeToReturn = 1s;

// Past this, a shard goes to whoever can take it, and not only to a replica with too few.
constexpr Duration kLongestVacancy = 3s;

// A shard is moved for balance only after this long with no request.
constexpr Duration kQuietBeforeMoving = 5s;

constexpr Duration kPauseAfterFailedStart = 2s;

int64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<int32_t>{1}(source);
}

}  // namespace

int fair_share(const std::set<int64_t>& present, int64_t replica) {
  const auto count = static_cast<int>(std::max<size_t>(present.size(), 1));
  const auto rank = std::distance(present.begin(), present.lower_bound(replica));
  return store::kShards / count + (rank < store::kShards % count ? 1 : 0);
}

Owners::Owners(store::Store& store, const ShardMeans& means, std::string address)
    : store_{store},
      means_{means},
      address_{std::move(address)},
      id_{random_id()},
      holders_{means.executor} {}

Task<> Owners::keep_reviewing() {
  while (true) {
    co_await means_.clock.sleep(kInterval);
    outcome_ = co_await review();
  }
}

// After the database has been away, no replica is present until it has reconnected.
Task<Result<>> Owners::read() {
  std::vector<store::ShardRow> rows;
  std::set<int64_t> present;
  int64_t connection = connection_;
  const bool is_staying = !is_leaving_;
  CO_TRY(co_await store_.read([&](Database& db) -> Result<> {
    if (std::exchange(connection, db.connections()) != db.connections() && is_staying) {
      TRY(store::announce_replica(db, id_, kPatience));
    }
    TRY(rows, store::read_shards(db));
    TRY(present, store::present_replicas(db));
    return {};
  }));
  const bool has_reconnected = connection_ >= 0 && connection != connection_;
  unsettled_ = has_reconnected ? kPatience : std::max<Duration>(unsettled_ - kInterval, 0s);
  connection_ = connection;
  if (present != present_ || unsettled_ == kInterval) moved_.notify_all();
  present_ = std::move(present);
  for (store::ShardRow& row : rows) {
    Slot& slot = slots_.at(row.shard);
    const bool is_owned = row.owner && present_.contains(*row.owner);
    slot.ownerless = is_owned || row.epoch != slot.row.epoch ? 0s : slot.ownerless + kInterval;
    if (row.epoch != slot.row.epoch) moved_.notify_all();
    slot.row = std::move(row);
  }
  changed_.notify_all();
  co_return Result<>{};
}

bool Owners::is_free(const Slot& slot) const {
  if (is_leaving_ || slot.shard || means_.clock.now() < slot.next_try) return false;
  return !slot.row.owner || slot.row.owner == id_ || (slot.ownerless >= kTimeToReturn && unsettled_ == 0s);
}

Task<Result<>> Owners::review() {
  CO_TRY(co_await read());
  int owned = 0;
  for (const Slot& slot : slots_) {
    if (slot.shard && slot.shard->tenure().epoch != slot.row.epoch) slot.shard->stop();
    if (slot.shard && slot.shard->is_serving()) ++owned;
  }
  const int share = fair_share(present_, id_);
  for (const Slot& slot : slots_) {
    if (owned <= share || unsettled_ > 0s || !slot.shard || !slot.shard->is_quiet_for(kQuietBeforeMoving))
      continue;
    slot.shard->stop();
    --owned;
  }
  auto held = std::ranges::count_if(slots_, [](const Slot& slot) { return slot.shard != nullptr; });
  for (Slot& slot : slots_) {
    const bool is_wanted = held < share || slot.row.owner == id_ || slot.ownerless >= kLongestVacancy;
    if (!is_free(slot) || !is_wanted) continue;
    CO_TRY(co_await take(slot));
    if (slot.shard) ++held;
  }
  co_return Result<>{};
}

Task<Result<>> Owners::take(Slot& slot) {
  CO_TRY(const bool taken, co_await store_.write(Survives::kPowerCut, [this, row = slot.row](Database& db) {
    return store::hand_shard(db, row, id_, address_);
  }));
  if (!taken || is_leaving_) co_return Result<>{};
  slot.row = {slot.row.shard, slot.row.epoch + 1, id_, address_};
  slot.ownerless = {};
  moved_.notify_all();
  slot.shard = std::make_shared<Shard>(means_, store::Tenure{slot.row.shard, slot.row.epoch});
  holders_.spawn(hold(slot));
  co_return Result<>{};
}

// If it cannot be freed, it is still this replica's, and is taken again.
Task<> Owners::hold(Slot& slot) {
  const store::Tenure tenure = slot.shard->tenure();
  log::debug("taking shard {} in epoch {}", tenure.shard, tenure.epoch);
  const Result<> ran = co_await slot.shard->run([this] { changed_.notify_all(); });
  if (!ran) {
    log::warning("take over shard {}: {}", tenure.shard, ran.error().message);
    slot.next_try = means_.clock.now() + kPauseAfterFailedStart;
  }
  const store::ShardRow held{.shard = tenure.shard, .epoch = tenure.epoch};
  const auto freed = co_await store_.write(
      Survives::kPowerCut, [&](Database& db) { return store::hand_shard(db, held, std::nullopt, ""); });
  if (freed.value_or(false)) slot.row = {.shard = tenure.shard, .epoch = tenure.epoch + 1};
  slot.shard.reset();
  changed_.notify_all();
}

// It withdraws at once, so that the others' shares have grown by the time that its shards are free.
Task<> Owners::leave() {
  is_leaving_ = true;
  for (const Slot& slot : slots_) {
    if (slot.shard) slot.shard->stop();
  }
  std::ignore = co_await store_.read(&store::withdraw_replica);
  co_await holders_.join();
}

std::shared_ptr<Shard> Owners::local(int shard) const {
  const std::shared_ptr<Shard>& here = slots_.at(shard).shard;
  return here && here->is_serving() ? here : nullptr;
}

std::optional<store::ShardRow> Owners::elsewhere(int shard) const {
  const store::ShardRow& row = slots_.at(shard).row;
  return row.owner && row.owner != id_ && may_be_present(*row.owner) ? std::optional{row} : std::nullopt;
}

}  // namespace airlock::cluster
