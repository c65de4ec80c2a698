// A node's side of a bucket that other nodes use too.
//
// In Context::earlier_images_directory it keeps the images, other than today's, that guests have needed:
//   DIGEST   a link to root's blob, or else a copy from the bucket
#pragma once

#include "node/bucket_bases.h"
#include "node/bucket_images.h"

namespace airlock::node {

class Sharing {
 public:
  // Beyond this much in fetched images, those that were used longest ago go. A VM keeps its own open.
  static constexpr uint64_t kMostImageBytes = 4 * kGiB;

  Sharing(std::shared_ptr<snapshot::Blobs> bucket, const std::string& master_key,
          snapshot::Tuning tuning = {.is_shared = true});

  snapshot::Store& snapshots() { return snapshots_; }
  BucketBases& bases() { return bases_; }
  Workers& lookups() { return lookups_; }
  Workers& transfers() { return transfers_; }

  // Makes sure that Context::image() leads to each image of `guest`.
  Task<Result<>> provide_images(const Context& context, snapshot::Description guest);

  // The rest block, and may run beside any other.

  Result<bool> has(const StoredSnapshot& name) { return has_snapshot(*bucket_, name); }

  // As Store::save, and on success the bucket has all that the snapshot depends on.
  Result<SnapshotSize> save(const StoredSnapshot& name, const snapshot::Contents& contents,
                            std::optional<SnapshotId> like, const Path& images_directory, const Base* base,
                            Time now);

  Result<> collect(Time now);

 private:
  Result<> fetch_image(const Context& context, const std::string& digest, const Path& draft);

  std::shared_ptr<snapshot::Blobs> bucket_;
  snapshot::Store snapshots_;
  BucketImages images_;
  BucketBases bases_;
  Mutex fetching_;
  Workers lookups_{16};
  Workers transfers_{16};
};

}  // namespace airlock::node
