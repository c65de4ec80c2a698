// VMs that were restored ahead of time, and wait frozen for a create.
//
// Each has its sandbox's id from the start, as a host name, a cgroup and a jail cannot cheaply be renamed. It
// leaves the pool once, and never comes back.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "base/clock.h"
#include "model/ids.h"
#include "node/pool_size.h"
#include "node/starter.h"

namespace airlock::node {

class Pool {
 public:
  using Make = std::function<Task<Starter::Started>(SandboxRef, Kind)>;

  // A VM whose id was given out, but that nobody has claimed for this long, is dropped.
  static constexpr Duration kReservationLimit = 60s;

  // After this many creates in a row that want another release or size of its template, a shelf turns to
  // that. So it follows a tag that has moved back, and one create from an old release leaves it alone.
  static constexpr size_t kMissesToTurn = 3;

  Pool(const Executor& executor, Clock& clock, Make make)
      : clock_{clock}, make_{std::move(make)}, tasks_{executor} {}

  // Keeps this many VMs ready from now on: of `base` at once, and of a template for each tenant that uses it.
  void fill(PoolSize size);

  // A tenant has a new release, or has made a sandbox from one.
  void note_prepared(const Kind& kind) { follow(kind, kMissesToTurn); }
  void note_created(const Kind& kind) { follow(kind, 1); }

  // Empties the shelves of the releases that have this layer.
  void withdraw(SnapshotId layer);

  // The id of a VM that is now set aside, if one is ready. The digest of `base` is empty here.
  std::optional<SandboxId> reserve(std::string_view digest, Resources size);

  // Null unless that VM was set aside, and is of this kind.
  std::shared_ptr<Instance> claim(SandboxRef ref, const Kind& kind);

  // Drops every VM.
  Task<> close();

 private:
  struct Shelf {
    std::optional<Kind> kind;  // None while there is nothing to fill it with.
    size_t count = 0;
    size_t misses = 0;
    std::deque<std::shared_ptr<Instance>> ready;
    Notifier taken;
    Notifier turned;
  };

  struct Reserved {
    Kind kind;
    std::shared_ptr<Instance> instance;
  };

  Shelf& shelf_for(size_t order, const TenantId& tenant);
  void follow(Kind kind, size_t weight);
  static void turn(Shelf& shelf, std::optional<Kind> kind);
  Task<> tend(Shelf& shelf);
  Task<> keep_filled(Shelf& shelf);
  Task<> expire(SandboxRef ref);

  Clock& clock_;
  Make make_;
  std::vector<PoolSize> orders_;
  std::map<std::pair<size_t, TenantId>, Shelf> shelves_;  // By the index of their order.
  std::map<SandboxRef, Reserved> reserved_;
  TaskGroup tasks_;
};

}  // namespace airlock::node
