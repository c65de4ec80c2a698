#pragma once

#include "image/images.h"
#include "snapshot/blobs.h"

namespace airlock::node {

// As image::prepare, but gives the cluster's images for this program's recipe: they are fetched if some
// machine has published them, and else made, unless they have been, and published. Nothing from the bucket is
// used before it has been authenticated under `master_key`. Needs root. Blocks, and leaves no thread.
Result<image::Images> prepare_shared_images(snapshot::Blobs& bucket, const std::string& master_key,
                                            const image::Options& wanted);

}  // namespace airlock::node
