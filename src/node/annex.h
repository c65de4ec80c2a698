// A snapshot store beside the tenants' own, for what nodes share. It has the same keys, and folders of its
// own, so that what it holds is encrypted and authenticated like any snapshot, and yet is none.
#pragma once

#include "snapshot/store.h"

namespace airlock::node {

// Owns what is no tenant's: the images, and the bases of `base`. No tenant can have this name.
inline TenantId cluster_owner() { return {"(cluster)"}; }

// An id that stands for `text`.
SnapshotId id_for(std::string_view text);

// Whether `error` says that what is stored is damaged or missing, and not that it is out of reach.
bool is_loss(const Error& error);

// Every call blocks, and may run beside any other.
class Annex {
 public:
  // Each folder of `bucket` but that of the keys gets `name` and a hyphen in front.
  Annex(std::shared_ptr<snapshot::Blobs> bucket, std::string_view name, std::string master_key,
        snapshot::Tuning tuning);

  snapshot::Blobs& blobs() { return *blobs_; }
  snapshot::Store& store() { return store_; }

  // False if the name is taken.
  Result<bool> add(const StoredSnapshot& name, const snapshot::Contents& contents);

 private:
  std::shared_ptr<snapshot::Blobs> blobs_;
  snapshot::Store store_;
};

// Without reading it.
Result<bool> has_snapshot(snapshot::Blobs& blobs, const StoredSnapshot& name);

// The data of a file, with zeros to the end of its last page. Follows no link.
Result<snapshot::Source> source_of(const Path& file);

// Makes `file`, with holes and mode 0600, from the first `size` bytes of a part.
Result<> write_part(const snapshot::Reader& reader, snapshot::Part part, uint64_t size, const Path& file);

}  // namespace airlock::node
