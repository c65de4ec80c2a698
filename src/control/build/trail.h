// A disk, as one step after another changes it.
//
// Each state is kept in the step cache, under a digest of the state before it and of all that went into the
// step. A builder is started only for a step that the cache lacks.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "control/build/engine.h"
#include "control/build/tool.h"

namespace airlock::control {

// Different for any two lists.
std::string digest_of(std::span<const std::string> parts);

struct DiskState {
  static DiskState of_snapshot(SnapshotId content, std::shared_ptr<const void> hold);

  std::string identity;                // A step that is run again gives another, so later ones are too.
  std::optional<SnapshotId> snapshot;  // Or else it is the empty disk of `base`.
  std::shared_ptr<const void> hold;
};

class Trail {
 public:
  // Changes the disk, through builder() or tool(). What it gives is kept with the disk.
  using Work = std::function<Task<Result<RunDefaults>>()>;

  struct Advance {
    StepCache::Pin disk;
    bool was_cached = false;
  };

  Trail(const BuildMeans& means, TenantId tenant, Room& room, DiskState state)
      : means_{means}, tenant_{std::move(tenant)}, room_{room}, state_{std::move(state)} {}

  const DiskState& state() const { return state_; }

  // After a failure the trail is of no more use.
  Task<Result<Advance>> advance(std::vector<std::string> inputs, bool force, Work work);

  // On the disk as it is now. Each is good until the next advance() or rest().
  Task<Result<Workbench*>> builder();
  Task<Result<Tool*>> tool();

  // Ends its builder, if it has one.
  void rest();

 private:
  Task<Result<StepCache::Pin>> keep(std::string key, RunDefaults found);

  const BuildMeans& means_;
  TenantId tenant_;
  Room& room_;
  DiskState state_;
  std::unique_ptr<Workbench> builder_;
  std::optional<Tool> tool_;
};

}  // namespace airlock::control
