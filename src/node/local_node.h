// This machine's sandboxes.
//
// Under its directory, which only the server may enter:
//   lives/SANDBOX_ID.GENERATION/   `disk`, a raw and sparse ext4 image; and `record`, see record.h
//   bases/                         see bases.h
//   layers/                        see layers.h
//   snapshots/                     see snapshot/store.h
//   scratch/                       see scratch.h
#pragma once

#include <map>

#include "model/node.h"
#include "node/pool.h"

namespace airlock::node {

class LocalNode final : public Node {
 public:
  struct Settings {
    Path directory;
    Path images_directory;
    image::Images images;
    std::string master_key;
    uint64_t disk_reserve = 0;  // In bytes.
    std::shared_ptr<const Egress> egress;
  };

  // Succeeds only once a guest has really run on `vmm`, booting the default base if need be. Touches no VM
  // that an earlier server left.
  static Task<Result<std::unique_ptr<LocalNode>>> open(Settings settings, std::unique_ptr<vmm::Vmm> vmm,
                                                       Clock& clock, Workers& workers);

  // Whether an earlier server left any life in `directory`. Blocks.
  static bool has_lives(const Path& directory);

  // For a server, before any call of Node's: adopts the VMs that an earlier one left, removes what that had
  // half made, and begins to fill the pool and to watch the disk.
  Task<Result<>> take_charge(std::vector<PoolSize> pool);

  // Ends the background work and the pool. The sandboxes' VMs go on. Call it before destroying this.
  Task<> close();

  Task<Result<NodeInfo>> info() override;
  Task<Result<>> prepare(TenantId tenant, std::string digest, Resources resources, ReleaseImage release,
                         Output output) override;
  Task<SandboxId> reserve(std::string template_digest, Resources resources) override;
  Task<Result<>> create(SandboxLaunch launch) override;
  Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) override;
  Task<Result<std::unique_ptr<Duplex>>> dial_port(SandboxRef sandbox, uint16_t port) override;
  Task<Error> wait_for_exit(SandboxRef sandbox) override;
  Task<Result<>> set_grant(SandboxRef sandbox, egress::Grant grant) override;
  Task<std::vector<egress::Decision>> take_decisions(SandboxRef sandbox) override;
  Task<Result<>> wait_for_decisions(SandboxRef sandbox) override;
  Task<Result<Duration>> cpu_time(SandboxRef sandbox) override;
  Task<Result<>> pause(SandboxRef sandbox) override;
  Task<Result<>> resume(SandboxRef sandbox) override;
  Task<Result<SnapshotSize>> capture(CaptureRequest request) override;
  Task<Result<>> stop(SandboxRef sandbox) override;
  Task<Result<>> destroy(SandboxRef sandbox) override;
  Task<Result<std::vector<Life>>> list() override;
  Task<Result<std::vector<StoredSnapshot>>> list_snapshots() override { return snapshots_.list(); }
  Task<Result<std::map<TenantId, uint64_t>>> stored_bytes() override { return snapshots_.stored_bytes(); }
  Task<Result<>> verify_snapshot(StoredSnapshot snapshot) override;
  Task<Result<>> check_room(StoredSnapshot snapshot, size_t restores) override;
  Task<Result<>> remove_snapshot(StoredSnapshot snapshot) override;

  // For benchmarks, which set a create beside a bare restore of the same base.
  const Context& context() const { return context_; }
  Bases& bases() { return bases_; }

 private:
  LocalNode(const Executor& executor, const Settings& settings, std::unique_ptr<snapshot::Blobs> blobs,
            std::unique_ptr<vmm::Vmm> vmm, Clock& clock, Workers& workers);

  Task<Result<>> load_lives();
  Task<Result<>> prove();
  Task<Result<>> try_a_guest();
  Task<Result<>> remove_unneeded_builds();
  Task<> guard_disk();
  Task<> evict();
  Task<> evict_after(SnapshotId layer);
  Task<Starter::Started> start(SandboxLaunch launch);
  Result<std::shared_ptr<Instance>> find(SandboxRef sandbox) const;
  Result<snapshot::Dependencies> dependencies();
  Template base_template() const;

  Path lives_directory_;
  std::unique_ptr<vmm::Vmm> vmm_;
  snapshot::Store store_;
  Workers bulk_;
  Scratch scratch_;
  DiskGuard disk_;
  Context context_;
  Snapshots snapshots_;
  Layers layers_;
  Bases bases_;
  Starter starter_;
  Pool pool_;
  std::map<SandboxRef, std::shared_ptr<Instance>> lives_;
  TaskGroup background_;
};

}  // namespace airlock::node
