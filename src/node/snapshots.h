// The snapshot store, as the event loop uses it.
#pragma once

#include <map>
#include <memory>

#include "node/bases.h"
#include "snapshot/store.h"

namespace airlock::node {

// An open snapshot. Every error names it.
class OpenSnapshot {
 public:
  OpenSnapshot(const Context& context, SnapshotId id, std::unique_ptr<snapshot::Reader> reader)
      : context_{context}, id_{id}, reader_{std::move(reader)} {}

  SnapshotId id() const { return id_; }
  const snapshot::Description& description() const { return reader_->description(); }

  // These block. The two that make a file check for room first, and do not sync it.
  Extents changed_memory() const { return reader_->extents(snapshot::Part::kMemory); }
  Result<std::string> device_state() const { return reader_->device_state(); }
  Result<> read_memory(const vmm::MemoryWriter& write) const;
  Result<> check_room(size_t restores) const;
  Result<> make_disk(const Path& file, mode_t mode) const;
  Result<> make_merged_memory(const Bases::Pin& base, const Path& file) const;  // No base means zeros.
  Result<> read_all() const;

  // For a fault that lies outside the store.
  Failure cannot(std::string_view doing, Error why) const;

 private:
  const Context& context_;
  SnapshotId id_;
  std::unique_ptr<snapshot::Reader> reader_;
};

class Snapshots {
 public:
  // A capture that copies its data lets the guest go on before the slow part. These bound one copy, and all.
  static constexpr uint64_t kLargestCopy = 64 * kMiB;
  static constexpr uint64_t kMostCopied = 256 * kMiB;

  Snapshots(const Executor& executor, const Context& context, snapshot::Store& store)
      : context_{context}, store_{store}, collecting_{executor} {}

  // Makes `contents` independent of the guest if the bounds allow, and gives the share of them that this
  // takes. Null if they do not.
  Task<Result<std::shared_ptr<void>>> copy(snapshot::Contents& contents);

  // Gives up, with kNoSpace, rather than eat into the disk's reserve. With a bucket, that then also has the
  // snapshot's images and `base`, which is the one that its memory names, if any.
  Task<Result<SnapshotSize>> save(CaptureRequest request, snapshot::Contents contents, Bases::Pin base);

  Task<Result<std::unique_ptr<OpenSnapshot>>> open(StoredSnapshot name);
  Task<Result<std::unique_ptr<OpenSnapshot>>> open_uncached(StoredSnapshot name);

  // A file that holds the snapshot's whole memory. The VMs that come from one snapshot share it, and its
  // pages.
  Task<Result<Scratch::Entry>> merged_memory(const OpenSnapshot& snapshot, Bases::Pin base);

  Task<Result<>> remove(StoredSnapshot name);
  Task<Result<std::vector<StoredSnapshot>>> list();
  Task<Result<std::map<TenantId, uint64_t>>> stored_bytes();

  // Frees, in the background, what no snapshot needs. Leaves a bucket alone.
  void collect();
  Task<> finish_collecting();

 private:
  struct Merged {
    Mutex making;
    Scratch::Entry file;  // Null until it is whole.
  };

  Task<> collect_while_wanted();

  const Context& context_;
  snapshot::Store& store_;
  uint64_t copied_ = 0;
  std::map<SnapshotId, std::weak_ptr<Merged>> merged_;
  bool collection_wanted_ = false;
  bool collection_running_ = false;
  bool is_closing_ = false;
  Notifier closing_;
  TaskGroup collecting_;
};

}  // namespace airlock::node
