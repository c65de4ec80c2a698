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
  using Make = std::function<Task<Starter::Started>(SandboxRef, Resources)>;

  // A VM whose id was given out, but that nobody has claimed for this long, is dropped.
  static constexpr Duration kReservationLimit = 60s;

  Pool(const Executor& executor, Clock& clock, Make make)
      : clock_{clock}, make_{std::move(make)}, tasks_{executor} {}

  // Keeps this many VMs ready from now on.
  void fill(PoolSize size);

  // The id of a VM that is now set aside, if one is ready.
  std::optional<SandboxId> reserve(Resources size);

  // Null unless that VM was set aside, and is of this size.
  std::shared_ptr<Instance> claim(SandboxRef ref, Resources size);

  // Drops every VM.
  Task<> close();

 private:
  struct Shelf {
    PoolSize wanted;
    std::deque<std::shared_ptr<Instance>> ready;
    Notifier taken;
  };

  Task<> keep_filled(Shelf& shelf);
  Task<> expire(SandboxRef ref);

  Clock& clock_;
  Make make_;
  std::map<Resources, Shelf> shelves_;
  std::map<SandboxRef, std::shared_ptr<Instance>> reserved_;
  TaskGroup tasks_;
};

}  // namespace airlock::node
