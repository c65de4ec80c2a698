// The disks that builds' steps have left, for each tenant apart.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/node.h"
#include "model/run_defaults.h"

namespace airlock::control {

struct CachedDisk {
  SnapshotId id;  // On the node.
  uint64_t size_bytes = 0;
  RunDefaults defaults;  // What the step found out, if it brought in an image.
};

// Keys are 64 hex digits.
class StepCache {
 public:
  using Pin = std::shared_ptr<const CachedDisk>;  // The disk stays while this is held.

  // Builds that need the same step take turns, so that the later ones find it.
  Task<Mutex::Lock> take_turn(TenantId tenant, std::string key);

  // Null if there is none. Counts as a use.
  Task<Result<Pin>> find(TenantId tenant, std::string key);

  // Captures the disk of a builder, in place of whatever `key` had. A capture cannot be cancelled, so this
  // is done apart from its caller, who may be; `builder` is held until then.
  Task<Result<Pin>> capture(TenantId tenant, std::string key, std::shared_ptr<const SandboxRef> builder,
                            std::optional<SnapshotId> like, RunDefaults defaults);

  // Small texts, such as what an image's tag meant.
  Task<Result<std::optional<std::string>>> find_note(TenantId tenant, std::string key);
  Task<Result<>> put_note(TenantId tenant, std::string key, std::string text);
};

}  // namespace airlock::control
