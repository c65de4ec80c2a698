// The layers of releases, as files that VMs can have for a drive.
//
//   SNAPSHOT_ID         the disk of that snapshot; sparse, and never changed
//   SNAPSHOT_ID.owner   with a bucket: a link whose text is the tenant's name in hex, to ask the bucket by
//
// All the VMs of a release share its file, and the host's cache of it. The snapshot is what lasts: a file
// that has gone is written out again, through the store, which authenticates each byte.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "model/node.h"
#include "node/context.h"

namespace airlock::node {

class Snapshots;

class Layers {
 public:
  using Pin = std::shared_ptr<void>;  // The file stays while this is held.

  // Beyond this much in files that nothing holds, those that were used longest ago go.
  static constexpr uint64_t kMostIdleBytes = 16 * kGiB;

  Layers(const Context& context, Snapshots& snapshots) : context_{context}, snapshots_{snapshots} {}

  // Comes first.
  Task<Result<>> open();

  // That of a guest which has `layer` for its release, with the images that the layer was built on. Fails
  // unless the tenant has this snapshot.
  Task<Result<snapshot::Description>> describe(StoredSnapshot layer, Resources size);

  // Whether describe() needs no look at the snapshot, and a way to spare it one.
  bool is_described(const StoredSnapshot& layer) const { return described_.contains(layer); }
  void remember(const StoredSnapshot& layer, const snapshot::Description& description) {
    described_[layer] = description;
  }

  // Writes the file out unless it is there. `layer` must be known to be the tenant's.
  Task<Result<Pin>> get(StoredSnapshot layer);

  Pin pin(SnapshotId id);
  Task<> wait_until_unpinned(SnapshotId id);

  // For a snapshot that has been removed. Whether it may have a file, which the next evict() then removes.
  Task<bool> forget(StoredSnapshot layer);

  // With a bucket: whether the layer has a file, and is not known to have been removed.
  bool has(SnapshotId id) const { return owners_.contains(id); }

  // Those of them that the bucket no longer has. One request for each.
  Task<Result<std::vector<StoredSnapshot>>> find_removed();

  // Removes the files whose snapshots have gone, and the idle ones beyond `budget`.
  Task<Result<>> evict(uint64_t budget = kMostIdleBytes);

 private:
  struct Entry;

  std::shared_ptr<Entry> entry(SnapshotId id);
  Task<Result<>> write_out(StoredSnapshot layer);
  Task<Result<>> note_owner(StoredSnapshot layer);
  Task<Result<>> forget_owner(SnapshotId id);
  Task<Result<std::set<std::string>>> names_of_stored();

  const Context& context_;
  Snapshots& snapshots_;
  std::map<SnapshotId, std::weak_ptr<Entry>> entries_;
  std::map<StoredSnapshot, snapshot::Description> described_;
  std::map<SnapshotId, TenantId> owners_;
  std::shared_ptr<Notifier> unpinned_ = std::make_shared<Notifier>();
};

}  // namespace airlock::node
