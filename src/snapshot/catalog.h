// Which snapshots exist and what they need. Every manifest is stored, opened and removed through here.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>

#include "snapshot/manifest.h"
#include "snapshot/pins.h"
#include "snapshot/store.h"

namespace airlock::snapshot {

class Catalog {
 public:
  Catalog(Blobs& blobs, const Keys& keys, Pins& pins) : blobs_{blobs}, keys_{keys}, pins_{pins} {}

  Result<bool> contains(const StoredSnapshot& name) const;
  Result<> check_unused(const StoredSnapshot& name) const;

  // Stores `blobs`, of which the last is the manifest. On failure the snapshot is gone again if `undone` is
  // still true; otherwise it may exist, and its packs must stay.
  Result<> add(const StoredSnapshot& name, std::span<const Blob> blobs, bool& undone);

  // Adds the snapshot's packs to `hold`.
  Result<Manifest> open(const Vault& vault, const SnapshotId& id, Pins::Hold& hold);

  Result<> remove(const StoredSnapshot& name);
  Result<std::vector<StoredSnapshot>> list() const;
  Result<Dependencies> dependencies();
  Result<uint64_t> collect();

 private:
  // The part of a head that is kept in memory.
  struct Needs {
    std::vector<PackId> packs;
    std::string base;
    std::string vmm_build;
  };

  // The lock is held while one of the shelf's manifests is read, stored or removed.
  struct Shelf {
    std::mutex mutex;
    std::map<StoredSnapshot, Needs> needs;
  };

  Shelf& shelf_of(const SnapshotId& id);

  // Visits every snapshot whose head can be read, and gives an error for each tenant that has others.
  Result<std::map<TenantId, Error>> survey(const std::function<void(const Needs&)>& visit);
  Result<Needs> read_needs(const StoredSnapshot& name) const;

  Blobs& blobs_;
  const Keys& keys_;
  Pins& pins_;
  std::array<Shelf, 64> shelves_;
  std::mutex collecting_;
};

}  // namespace airlock::snapshot
