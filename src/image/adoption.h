// Taking over the images that another machine has made, which spares the package mirror.
#pragma once

#include "image/manifest.h"

namespace airlock::image {

// What the last prepare() or adopt() recorded. kNotFound if there was none.
Result<Manifest> read_manifest(const Path& directory);

// Makes `file`, which does not exist, with the content of `blob`.
using Fetch = std::function<Result<>(const Blob& blob, const Path& file)>;

// As prepare(), but from the layer, kernel and modules of `theirs`, which must be of this program's recipe.
// Each blob that the directory lacks is fetched, and checked against its digest. The earlier ones stay.
Result<Images> adopt(const Options& options, const Manifest& theirs, const Fetch& fetch);

}  // namespace airlock::image
