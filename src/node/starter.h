// Makes new lives, from each kind of origin.
#pragma once

#include "node/instance.h"

namespace airlock::node {

// Of a launch from a template.
Kind kind_of(const SandboxLaunch& launch);

// Each call gives a life that is ready for a command, and whose files are durable unless it is a builder's,
// but that is not published. Its grant is in force before its guest runs.
class Starter {
 public:
  using Started = Result<std::shared_ptr<Instance>>;

  Starter(const Context& context, Bases& bases, Layers& layers, Snapshots& snapshots)
      : context_{context}, bases_{bases}, layers_{layers}, snapshots_{snapshots} {}

  Task<Started> from_template(SandboxLaunch launch);

  // The same, but it has no network, has run a command, and is parked.
  Task<Started> for_pool(SandboxRef ref, Kind kind);

  Task<Started> from_snapshot(SandboxLaunch launch, FromSnapshot origin);
  Task<Started> from_disk(SandboxLaunch launch, Record earlier, Path disk);

  // Fails unless the images, the layer and the base that `snapshot` needs are here, and whole.
  Task<Result<>> check_dependencies(const OpenSnapshot& snapshot, TenantId tenant);

 private:
  struct Draft;

  Task<Result<Draft>> begin(SandboxLaunch launch, snapshot::Description description);
  vmm::Machine machine_for(Draft& draft) const;
  Task<Result<>> restore_template(Draft& draft, Kind kind);
  Task<Result<>> restore_memory(Draft& draft, const OpenSnapshot& snapshot);
  Task<Started> boot(Draft draft);
  Task<Started> finish(Draft& draft, Task<Result<>> guest_is_ready);
  Result<> check_images(const snapshot::Description& description) const;

  const Context& context_;
  Bases& bases_;
  Layers& layers_;
  Snapshots& snapshots_;
};

}  // namespace airlock::node
