// This machine's sandboxes.
//
// Under its directory, which only the server may enter:
//   lives/SANDBOX_ID.GENERATION/   `disk`, a raw and sparse ext4 image; and `record`, see record.h
//   bases/                         see bases.h
//   images/                        see sharing.h
//   layers/                        see layers.h
//   snapshots/                     see snapshot/store.h; with a bucket, only what the machine had before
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

    // If set, snapshots live here, and bases and images are shared through it with the other nodes.
    std::shared_ptr<snapshot::Blobs> bucket;
  };

  // Succeeds only once a guest has really run on `vmm`, booting the default base if need be. Touches no VM
  // that an earlier server left.
  static Task<Result<std::unique_ptr<LocalNode>>> open(Settings settings, std::unique_ptr<vmm::Vmm> vmm,
                                                       Clock& clock, Workers& workers);

  ~LocalNode() override;

  // Whether an earlier server left any life in `directory`. Blocks.
  static bool has_lives(const Path& directory);

  // For a server, before any call of Node's: adopts the VMs that an earlier one left, removes what that had
  // half made, and begins to fill the pool and to watch the disk.
  Task<Result<>> take_charge(std::vector<PoolSize> pool);

  // Ends the background work and the pool. The sandboxes' VMs go on. Call it before destroying this.
  Task<> close();

  // Removes from the bucket the data and the bases that nothing needs, which nothing else does. Any node may.
  Task<Result<>> collect_bucket();

  // Equal on nodes that can load each other's memory.
  std::string compatibility() const;

  // The digests of the releases that a node with a bucket can restore with no fetch: at most 64, the latest.
  std::vector<std::string> cached_templates() const { return bases_.cached_templates(); }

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
  void heed_disk(std::shared_ptr<Instance> instance);
  Task<> evict();
  Task<> evict_after(SnapshotId layer);
  Task<> follow_bucket();
  Task<Result<>> forget_removed_releases();
  Task<Starter::Started> start(SandboxLaunch launch);
  Result<std::shared_ptr<Instance>> find(SandboxRef sandbox) const;
  Result<snapshot::Dependencies> dependencies();
  Template base_template() const;

  Path lives_directory_;
  std::unique_ptr<vmm::Vmm> vmm_;
  snapshot::Store own_store_;
  std::unique_ptr<Sharing> sharing_;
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
