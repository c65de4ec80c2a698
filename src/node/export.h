#pragma once

#include <functional>

#include "snapshot/blobs.h"

namespace airlock::node {

// Copies the snapshots of a machine whose server is stopped to `bucket`, with the bases and the images that
// they or its lives need. Its images become the cluster's if that has none. What is damaged on the machine is
// copied as it is or left out, and told to `progress`. Changes nothing on the machine, and is safe to repeat.
// Blocks.
//
// kConflict, before anything is copied, if the bucket has another key for one of the machine's tenants.
Result<> export_to_bucket(const Path& state_directory, const Path& images_directory,
                          const std::string& master_key, std::shared_ptr<snapshot::Blobs> bucket,
                          const std::function<void(std::string_view)>& progress);

}  // namespace airlock::node
