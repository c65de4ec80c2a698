// Makes new lives, from each kind of origin.
#pragma once

#include "node/instance.h"

namespace airlock::node {

// Each call gives a life that is ready for a command, and whose files are durable, but that is not published.
// Its grant is in force before its guest runs.
class Starter {
 public:
  using Started = Result<std::shared_ptr<Instance>>;

  Starter(const Context& context, Bases& bases, Snapshots& snapshots)
      : context_{context}, bases_{bases}, snapshots_{snapshots} {}

  Task<Started> from_template(SandboxRef ref, Resources size, egress::Grant grant);

  // The same, but it has no network, has run a command, and is parked.
  Task<Started> for_pool(SandboxRef ref, Resources size);

  Task<Started> from_snapshot(SandboxRef ref, StoredSnapshot name, bool disk_only, egress::Grant grant);
  Task<Started> from_disk(SandboxRef ref, Record earlier, Path disk, egress::Grant grant);

  // Fails unless the images and the base that `snapshot` needs are here, and whole.
  Task<Result<>> check_dependencies(const OpenSnapshot& snapshot);

 private:
  struct Draft;

  Draft begin(SandboxRef ref, snapshot::Description description, egress::Grant grant);
  vmm::Machine machine_for(Draft& draft) const;
  Task<Result<>> restore_template(Draft& draft);
  Task<Result<>> restore_memory(Draft& draft, const OpenSnapshot& snapshot);
  Task<Started> boot(Draft draft);
  Task<Started> finish(Draft& draft, Task<Result<>> guest_is_ready);
  Result<> check_images(const snapshot::Description& description) const;

  const Context& context_;
  Bases& bases_;
  Snapshots& snapshots_;
};

}  // namespace airlock::node
