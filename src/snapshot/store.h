// The snapshot store. docs/snapshot-format.md gives its format.
//
// Every call blocks, and may run beside any other, on any thread. Every error about a snapshot names it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "base/extents.h"
#include "base/files.h"
#include "model/node.h"
#include "snapshot/blobs.h"
#include "snapshot/description.h"
#include "snapshot/tuning.h"

namespace airlock::snapshot {

inline constexpr size_t kMasterKeyBytes = 32;

enum class Part {
  kDisk,    // What is not listed is zeros.
  kMemory,  // What is not listed is the base's, so pages of zeros are listed too.
};

// Data to store. `read` is asked only for ranges within `extents`, perhaps from several threads at once, and
// perhaps twice. The data must not change until the save has ended.
struct Source {
  Extents extents;  // Whole pages, within the first TiB.
  std::function<Result<>(uint64_t offset, std::span<char> buffer)> read;
};

struct Contents {
  Description description;
  Source disk;
  Source memory;             // These two are empty unless the description has memory.
  std::string device_state;  // At most 16 MiB.
};

// An open snapshot. Its data stays until this is dropped, even if the snapshot is removed meanwhile. In a
// shared store it stays for Tuning::grace after the removal.
class Reader {
 public:
  // Is given whole pages, in any order, perhaps from several threads at once.
  using Sink = std::function<Result<>(uint64_t offset, std::string_view data)>;

  virtual ~Reader() = default;

  virtual const Description& description() const = 0;

  // Exactly what read() hands over. Empty if the part's lists are damaged, and read() then always fails.
  virtual Extents extents(Part part) const = 0;

  // No byte is handed over before it has been authenticated. Damage to one part leaves the other readable.
  virtual Result<> read(Part part, const Sink& sink) const = 0;
  virtual Result<std::string> device_state() const = 0;
};

// What the stored snapshots depend on, outside the store.
struct Dependencies {
  std::set<std::string> bases;
  std::set<std::string> vmm_builds;
  bool complete = true;  // False if some manifest could not be read, which might need anything.
};

class Store {
 public:
  Store(std::shared_ptr<Blobs> blobs, std::string master_key, Tuning tuning = {});
  ~Store();

  // Durable on return. Data that `like` holds, intact, is not stored again. On failure nothing is left but
  // the tenant's key; but when shared blobs cannot be reached, the snapshot may yet exist, whole.
  Result<SnapshotSize> save(const StoredSnapshot& name, const Contents& contents,
                            std::optional<SnapshotId> like);

  // The reader must not outlive the store.
  Result<std::unique_ptr<Reader>> open(const StoredSnapshot& name);

  // The same, but nothing is read from a cache: for checking what is really stored.
  Result<std::unique_ptr<Reader>> open_uncached(const StoredSnapshot& name);

  // Durable on return. Succeeds if the snapshot is damaged or missing. Its data goes at the next collect().
  Result<> remove(const StoredSnapshot& name);

  // Removes the data that no snapshot, reader or save needs, and what a crash left. Gives the bytes freed.
  // Keeps all of a tenant's data while its key or one of its manifests cannot be read.
  Result<uint64_t> collect();

  Result<std::vector<StoredSnapshot>> list();

  // A shared store counts a removed snapshot too, until the first collect() after its grace.
  Result<Dependencies> dependencies();

  // Of each tenant's manifests and packs, with those that the next collect() will remove.
  Result<std::map<TenantId, uint64_t>> stored_bytes();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace airlock::snapshot
