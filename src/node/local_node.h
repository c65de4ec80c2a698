// This machine's sandboxes.
//
// Under its directory, which only the server may enter:
//   bases/DIGEST/      see bases.h
//   disks/SANDBOX_ID   the writable disk: a raw, sparse ext4 image
#pragma once

#include <map>

#include "model/node.h"
#include "node/bases.h"

namespace airlock::node {

class LocalNode final : public Node {
 public:
  struct Settings {
    Path directory;
    Path images_directory;
    image::Images images;
  };

  // Succeeds only once a guest has really run on `vmm`, booting the default base if need be.
  static Task<Result<std::unique_ptr<LocalNode>>> open(Settings settings, std::unique_ptr<vmm::Vmm> vmm,
                                                       Clock& clock, Workers& workers);

  Task<Result<NodeInfo>> info() override;
  Task<Result<>> create(SandboxLaunch launch) override;
  Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) override;
  Task<Error> wait_for_exit(SandboxRef sandbox) override;
  Task<Result<>> stop(SandboxRef sandbox) override;
  Task<Result<>> destroy(SandboxRef sandbox) override;
  Task<Result<std::vector<SandboxId>>> list() override;

  // For benchmarks, which set a create beside a bare restore of the same base.
  vmm::Vmm& vmm() { return *vmm_; }
  Bases& bases() { return bases_; }

 private:
  struct Running {
    uint64_t generation = 0;
    std::shared_ptr<const Base> base;
    std::unique_ptr<vmm::Vm> vm;
  };

  LocalNode(Settings settings, std::unique_ptr<vmm::Vmm> vmm, Clock& clock, Workers& workers);

  Task<Result<>> prove();
  Task<Result<std::unique_ptr<vmm::Vm>>> restore(SandboxLaunch launch, Base base);
  Result<std::shared_ptr<Running>> find(SandboxRef sandbox) const;
  Template base_template() const;
  Path disks() const { return settings_.directory / "disks"; }
  Path disk_of(SandboxId id) const { return disks() / id.text(); }

  Settings settings_;
  std::unique_ptr<vmm::Vmm> vmm_;
  Clock& clock_;
  Workers& workers_;
  Bases bases_;
  std::map<SandboxId, std::shared_ptr<Running>> running_;
};

}  // namespace airlock::node
