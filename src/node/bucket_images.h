// The images in a bucket. Each is the disk of a snapshot that is named after its digest, and is never
// removed. One more snapshot for each recipe holds the manifest of the first machine to have made it.
#pragma once

#include <mutex>

#include "image/manifest.h"
#include "node/annex.h"

namespace airlock::node {

// Every call blocks, and may run beside any other.
class BucketImages {
 public:
  using CheckRoom = std::function<Result<>(uint64_t bytes)>;

  BucketImages(std::shared_ptr<snapshot::Blobs> bucket, std::string master_key, snapshot::Tuning tuning)
      : annex_{std::move(bucket), "image", std::move(master_key), tuning} {}

  // From the image directory `directory`, unless the bucket has it.
  Result<> publish(const Path& directory, const std::string& digest);
  Result<> publish_those_of(const Path& directory, const snapshot::Description& description);

  // Makes `file`, with mode 0600 and not synced. Its bytes are authenticated, and its digest is not checked.
  Result<> fetch(const std::string& digest, const Path& file, const CheckRoom& check_room = {});

  Result<std::optional<image::Manifest>> manifest_of(const std::string& recipe);

  // Publishes all that `manifest` names, and makes it that of its recipe unless there is one.
  Result<> offer(const Path& directory, const image::Manifest& manifest);

  // Removes what failed and lost publications have left.
  Result<uint64_t> collect() { return annex_.store().collect(); }

 private:
  Annex annex_;
  std::mutex mutex_;
  std::set<std::string> published_;
};

}  // namespace airlock::node
