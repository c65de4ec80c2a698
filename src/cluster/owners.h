// Which replica owns which shard. PostgreSQL decides: a replica is present while its connection holds a lock,
// and takes a shard by raising its epoch, which fences the last owner off the database and the nodes. So a
// wrong guess that a replica has gone costs a takeover, and nothing else.
#pragma once

#include <array>

#include "cluster/shard.h"

namespace airlock::cluster {

// How many shards `replica`, which is among `present`, should have.
int fair_share(const std::set<int64_t>& present, int64_t replica);

class Owners {
 public:
  // A replica whose connection has been silent this long is no longer present.
  static constexpr Duration kPatience = 10s;

  // `address` is where other replicas reach this one.
  Owners(store::Store& store, const ShardMeans& means, std::string address);

  // Reads the shards, takes those that should be this replica's, and gives up those that should not be.
  Task<Result<>> review();
  Task<> keep_reviewing();

  // Stops all the shards, and frees them for the others. It then takes none again.
  Task<> leave();

  // Null unless it is serving here.
  std::shared_ptr<Shard> local(int shard) const;

  // Nothing if it is this replica's, or no present one's.
  std::optional<store::ShardRow> elsewhere(int shard) const;
  bool may_be_present(int64_t replica) const { return present_.contains(replica) || unsettled_ > 0s; }
  int64_t epoch_of(int shard) const { return slots_.at(shard).row.epoch; }

  // Whether the last review worked.
  const Result<>& outcome() const { return outcome_; }

  // The first ends after each review and each start; the second only when an epoch or a replica has changed.
  Task<> wait_for_change() { return changed_.wait(); }
  Task<> wait_for_move() { return moved_.wait(); }

 private:
  struct Slot {
    store::ShardRow row;
    Duration ownerless{};  // For how long it has had no owner that is present.
    std::shared_ptr<Shard> shard;
    Time next_try;  // After a start that failed.
  };

  Task<Result<>> read();
  bool is_free(const Slot& slot) const;
  Task<Result<>> take(Slot& slot);
  Task<> hold(Slot& slot);

  store::Store& store_;
  const ShardMeans& means_;
  std::string address_;
  int64_t id_;
  std::array<Slot, store::kShards> slots_;
  std::set<int64_t> present_;
  int64_t connection_ = -1;  // On which it has announced itself.
  Duration unsettled_{};     // For how much longer the others may still be reconnecting.
  bool is_leaving_ = false;
  Result<> outcome_;
  Notifier changed_;
  Notifier moved_;
  TaskGroup holders_;
};

}  // namespace airlock::cluster
