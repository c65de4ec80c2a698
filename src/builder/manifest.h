// The JSON that describes an image, in OCI's format or Docker's. All of it is hostile.
#pragma once

#include <string>
#include <vector>

#include "base/units.h"
#include "builder/input.h"
#include "model/run_defaults.h"

namespace airlock::builder {

inline constexpr size_t kLargestJson = 4 * kMiB;

struct Image {
  std::string digest;  // Of its manifest.
  std::vector<Blob> layers;
  RunDefaults defaults;
};

// Where an image's parts are. Nothing that it gives has been verified.
class Store {
 public:
  virtual ~Store() = default;
  virtual Result<Input> open_manifest(std::string_view digest) = 0;
  virtual Result<Input> open_blob(std::string_view digest) = 0;
};

// From a manifest, or through indexes to the one for linux/amd64. An image for another platform is
// kUnsupported. Where several are for this one, a registry means the first and an archive is refused.
enum class Several { kFirst, kRefused };
Result<Image> find_image(Store& store, std::string manifest, Several several);

struct Config {
  RunDefaults defaults;
  std::vector<std::string> layer_digests;  // Of their bytes once decompressed.
};
Result<Config> parse_config(std::string_view text);

// manifest.json of `docker save`.
struct SavedPaths {
  std::string config;
  std::vector<std::string> layers;
};
Result<SavedPaths> parse_saved_paths(std::string_view text);

// Whether it is an index that lists anything. Some versions of Docker save one that does not.
bool lists_manifests(std::string_view text);

// Of a token endpoint's reply; empty if it has none that is fit for a header.
std::string parse_token(std::string_view text);

// Of a registry's reply, which may be anything at all. A short line.
std::string parse_complaint(std::string_view text);

}  // namespace airlock::builder
