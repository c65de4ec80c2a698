// The record of what an image directory holds, and of what that was made from.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "image/images.h"

namespace airlock::image {

// What one run of the recipe gave. All else can be made from these without the network.
struct Debian {
  std::string recipe;  // Its digest.
  Blob layer;
  Blob kernel;
  Blob modules;  // The part of the initramfs that goes with that kernel.
  std::string kernel_release;
  bool operator==(const Debian&) const = default;
};

struct Manifest {
  Debian debian;
  std::string inputs;  // One digest of all that `images` was made from.
  Images images;
  bool operator==(const Manifest&) const = default;
};

// All that it names. Some may be named twice.
std::vector<Blob> blobs_of(const Manifest& manifest);

// Lines of "key value", the first of which gives the version. `built_at` is kept to the second.
std::string to_text(const Manifest& manifest);

// kUnsupported for another version, kInvalid for damage.
Result<Manifest> parse_manifest(std::string_view text);

}  // namespace airlock::image
