// Which snapshots exist and what they need. Every manifest is stored, opened and removed through here.
#pragma once

#include <map>

#include "snapshot/manifest.h"
#include "snapshot/pins.h"
#include "snapshot/store.h"

namespace airlock::snapshot {

// The part of a head that is kept in memory.
struct Needs {
  static Needs of(const Head& head);
  void add_to(Dependencies& all) const;

  std::vector<PackId> packs;
  std::string base;
  std::string vmm_build;
};

// The tenants that have a head which cannot be read, each with one such error.
using Unreadable = std::map<TenantId, Error>;

class Catalog {
 public:
  Catalog(Blobs& blobs, const Keys& keys) : blobs_{blobs}, keys_{keys} {}
  virtual ~Catalog() = default;

  Result<bool> contains(const StoredSnapshot& name) const;
  Result<> check_unused(const StoredSnapshot& name) const;
  Result<std::vector<StoredSnapshot>> list() const;

  // Stores `blobs`, of which the last is the manifest, for a save that `began` at that time_since_boot(). On
  // failure the snapshot is gone again if `undone` is still true; otherwise it may exist, and its packs must
  // stay.
  virtual Result<> add(const StoredSnapshot& name, std::span<const Blob> blobs, Duration began,
                       bool& undone) = 0;

  // Adds the snapshot's packs to `hold`, if that is what keeps them.
  virtual Result<Manifest> open(const Vault& vault, const SnapshotId& id, Pins::Hold& hold) = 0;

  virtual Result<> remove(const StoredSnapshot& name) = 0;
  virtual Result<Dependencies> dependencies() = 0;
  virtual Result<uint64_t> collect() = 0;

 protected:
  using Garbage = std::map<TenantId, std::vector<std::string>>;

  // Spares the packs of a tenant with an unreadable head or key. Gives the bytes freed.
  Result<uint64_t> remove_packs(const Garbage& garbage, const Unreadable& unreadable) const;

  Blobs& blobs_;
  const Keys& keys_;
};

// Goes on while the machine sleeps.
Duration time_since_boot();

std::unique_ptr<Catalog> make_local_catalog(Blobs& blobs, const Keys& keys, Pins& pins);
std::unique_ptr<Catalog> make_shared_catalog(Blobs& blobs, const Keys& keys, const Tuning& tuning);

}  // namespace airlock::snapshot
