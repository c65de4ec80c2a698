// The disks that builds' steps have left, for each tenant apart.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/keyed_mutex.h"
#include "model/node.h"
#include "model/run_defaults.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Collector;

struct CachedDisk {
  SnapshotId id;  // On the node.
  uint64_t size_bytes = 0;
  RunDefaults defaults;  // What the step found out, if it brought in an image.
};

// Keys are 64 hex digits.
class StepCache {
 public:
  using Pin = std::shared_ptr<const CachedDisk>;  // The disk stays while this is held.

  StepCache(const Executor& executor, store::Store& store, Node& node, Clock& clock, Collector& collector)
      : store_{store}, node_{node}, clock_{clock}, collector_{collector}, captures_{executor} {}

  // Builds that need the same step take turns, so that the later ones find it.
  Task<Mutex::Lock> take_turn(TenantId tenant, std::string key);

  // Null if there is none. Counts as a use.
  Task<Result<Pin>> find(TenantId tenant, std::string key);

  // Captures the disk of a builder, in place of whatever `key` had. A capture cannot be cancelled, so this
  // is done apart from its caller, who may be; `builder` is held until then.
  Task<Result<Pin>> capture(TenantId tenant, std::string key, std::shared_ptr<const SandboxRef> builder,
                            std::optional<SnapshotId> like, RunDefaults defaults);

  // Small texts, such as what an image's tag meant.
  static constexpr size_t kLongestNote = 4 * kMiB;
  Task<Result<std::optional<std::string>>> find_note(TenantId tenant, std::string key);
  Task<Result<>> put_note(TenantId tenant, std::string key, std::string text);

  Task<> wait_for_captures() { return captures_.join(); }

 private:
  struct Capture;

  Task<> see_through(std::shared_ptr<Capture> job);
  Task<Result<Pin>> take(const Capture& job);

  store::Store& store_;
  Node& node_;
  Clock& clock_;
  Collector& collector_;
  KeyedMutex turns_;
  Notifier captured_;
  TaskGroup captures_;
};

}  // namespace airlock::control
