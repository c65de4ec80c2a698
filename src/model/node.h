// A machine that runs sandboxes, as the control plane sees it.
//
// Only values and byte streams cross this interface, so a node can be in this process or on another machine.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/duplex.h"
#include "base/units.h"
#include "model/egress/decision.h"
#include "model/egress/policy.h"
#include "model/ids.h"
#include "model/isolation.h"
#include "model/resources.h"
#include "model/startup.h"
#include "model/tenant.h"

namespace airlock {

struct Template {
  std::string name;
  std::vector<std::string> aliases;
  std::string description;
  std::string digest;   // "sha256:" and 64 hex digits.
  Resources resources;  // The defaults.
  uint64_t size_bytes = 0;
  Time built_at;
};

struct NodeInfo {
  std::string id;
  Isolation isolation = Isolation::kQemuEmulated;
  std::string vmm_version;
  uint64_t memory_mib = 0;  // What the machine has, before any overcommit.
  uint64_t disk_mib = 0;    // The size of the file system that holds sandboxes' disks, likewise.
  std::vector<Template> templates;
};

// What a node needs to start a release of a template that was built.
struct ReleaseImage {
  std::string name;  // Of the template, for the warm pool.
  SnapshotId layer;  // One of the tenant's snapshots, of a sealed disk alone.
  Startup startup;
  egress::Grant grant;  // For the startup.

  bool operator==(const ReleaseImage&) const = default;
};

// Where a new life of a sandbox comes from.
struct FromTemplate {
  std::optional<ReleaseImage> release;  // Or else `base`.

  bool operator==(const FromTemplate&) const = default;
};
struct FromSnapshot {
  SnapshotId id;
  bool disk_only = false;  // Boots from its disk, as it also does if the snapshot has no memory.

  bool operator==(const FromSnapshot&) const = default;
};
// Boots from the disk of an earlier life of the same sandbox, which has no VM. The two then share that disk,
// so destroy one of them.
struct FromDisk {
  uint64_t generation = 0;

  bool operator==(const FromDisk&) const = default;
};
using Origin = std::variant<FromTemplate, FromSnapshot, FromDisk>;

struct SandboxLaunch {
  SandboxRef sandbox;
  TenantId tenant;
  std::string template_digest;  // These two matter only FromTemplate; any other origin has its own.
  Resources resources;
  Origin origin;
  egress::Grant grant;  // In force before the guest's programs run. No snapshot holds one.

  // A build's VM. It is never listed, and ends with the server. If it boots from a snapshot's disk, it has
  // the vCPUs and the memory in `resources`.
  bool is_builder = false;
};

struct CaptureRequest {
  SandboxRef sandbox;
  TenantId tenant;
  SnapshotId id;
  std::optional<SnapshotId> like;  // An earlier snapshot, whose data need not be stored again. May be gone.
  bool then_pause = false;         // On success leaves the VM paused, exactly as it was captured.
  size_t restores = 0;             // Refuses at once, with kNoSpace, unless this many restores would fit too.
  bool disk_only = false;          // Leaves out the memory.
  bool replaces = false;           // First removes what an earlier try may have stored under `id`.
};

struct SnapshotSize {
  bool has_memory = false;
  uint64_t logical_bytes = 0;  // The changed memory, the disk's data and the device state.
  uint64_t stored_bytes = 0;   // What this snapshot added to the store.

  bool operator==(const SnapshotSize&) const = default;
};

struct StoredSnapshot {
  TenantId tenant;
  SnapshotId id;

  auto operator<=>(const StoredSnapshot&) const = default;
};

// What a node holds of one life: a disk, and perhaps a VM.
struct Life {
  SandboxRef sandbox;
  bool has_vm = false;  // Running or paused.
  Resources resources = {};
};

// Of the calls that change a life, make one at a time, and cancel none but create.
class Node {
 public:
  virtual ~Node() = default;

  virtual Task<Result<NodeInfo>> info() = 0;

  // An id for a new sandbox of this kind. It is that of a VM in the warm pool if there is one, and a create
  // FromTemplate under this id and generation 1 then claims that VM. An id that goes unused costs nothing.
  virtual Task<SandboxId> reserve(std::string template_digest, Resources resources) = 0;

  // Ends, within a deadline of its own, once a command could run: clock set, entropy fresh. From then on the
  // life outlives the server, and its disk a power cut. On failure or cancellation nothing is left, and the
  // origin is unchanged. Two lives of one sandbox may exist at once.
  //
  // If the VM was at fault, the error has the detail `console`, which holds its last lines. If a snapshot's
  // memory cannot be loaded here, the error is kConflict and says why; its disk can still be started.
  virtual Task<Result<>> create(SandboxLaunch launch) = 0;

  // Of a life that has been created, if the machines behind this interface may differ from what info() says.
  virtual std::optional<Isolation> isolation_of(SandboxRef /*sandbox*/) const { return std::nullopt; }

  // Readies a release, so that its creates are restores: boots it, runs its startup and captures it, unless
  // that has been done. `output` gets what the startup prints. A create does the same when it has to.
  using Output = std::function<void(std::string_view)>;
  virtual Task<Result<>> prepare(TenantId tenant, std::string digest, Resources resources,
                                 ReleaseImage release, Output output) = 0;

  // A new connection to the sandbox's agent, made within a deadline. What comes back on it is the guest's,
  // and so hostile. When the VM ends, every read and write on its connections fails. It waits while a capture
  // holds the VM frozen, and is kConflict if the VM is paused. A pause leaves open connections open, and
  // silent.
  virtual Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) = 0;

  // Likewise, to whatever listens on a TCP port among the guest's workloads, be it on loopback alone. It is
  // never the agent. port_not_open if nothing listens. Dropping the stream before finish() resets it.
  virtual Task<Result<std::unique_ptr<Duplex>>> dial_port(SandboxRef sandbox, uint16_t port) = 0;

  // Waits until the VM has ended, for whatever reason, and says why, with `console` as for create.
  virtual Task<Error> wait_for_exit(SandboxRef sandbox) = 0;

  // In force on return, with the connections that it denies closed. On failure the life has no network until
  // the node has managed to apply it; but with kTimeout not even that is known, and its last grant may hold.
  // Succeeds for a life with no VM. It may be called beside any other call, and is the first to make on a
  // life that an earlier server left, whose last grant holds until then.
  virtual Task<Result<>> set_grant(SandboxRef sandbox, egress::Grant grant) = 0;

  // Each decision is given once. Taking never waits for new ones; the wait ends once there are some, and
  // fails once there is no VM. A gateway that ends unasked, alone or with its VM, leaves a gap_in_log to take
  // if it had a policy.
  virtual Task<std::vector<egress::Decision>> take_decisions(SandboxRef sandbox) = 0;
  virtual Task<Result<>> wait_for_decisions(SandboxRef sandbox) = 0;

  // All the CPU time that the VM has used.
  virtual Task<Result<Duration>> cpu_time(SandboxRef sandbox) = 0;

  // Both may be repeated, and on failure change nothing unless the VM has ended. Before a pause, a capture or
  // a stop the guest gets a short time to sync, but cannot hold it up. A resume sets the guest's clock.
  virtual Task<Result<>> pause(SandboxRef sandbox) = 0;
  virtual Task<Result<>> resume(SandboxRef sandbox) = 0;

  // The snapshot is durable on return. A life with no VM gives one of its disk alone. But for `then_pause`,
  // the VM ends up as it was, running or paused; on failure it always does, and nothing is stored.
  virtual Task<Result<SnapshotSize>> capture(CaptureRequest request) = 0;

  // Ends the VM, if there is one, and keeps the disk.
  virtual Task<Result<>> stop(SandboxRef sandbox) = 0;

  // Ends this life's VM and removes its disk. Needs no agent, and succeeds if there is nothing to remove.
  virtual Task<Result<>> destroy(SandboxRef sandbox) = 0;

  // Every life whose create succeeded, under this server or an earlier one. A VM from an earlier one may have
  // been left frozen or not, so call pause or resume on it before anything else.
  virtual Task<Result<std::vector<Life>>> list() = 0;

  virtual Task<Result<std::vector<StoredSnapshot>>> list_snapshots() = 0;

  // What each tenant's snapshots take in the store now, after sharing and compression.
  virtual Task<Result<std::map<TenantId, uint64_t>>> stored_bytes() = 0;

  // Reads and authenticates all that a restore would need. An error names the snapshot.
  virtual Task<Result<>> verify_snapshot(StoredSnapshot snapshot) = 0;

  // kNoSpace unless this many restores of it would fit.
  virtual Task<Result<>> check_room(StoredSnapshot snapshot, size_t restores) = 0;

  // Succeeds if it is damaged or missing. Lives that came from it do not need it.
  virtual Task<Result<>> remove_snapshot(StoredSnapshot snapshot) = 0;
};

}  // namespace airlock
