#include "builder/saved_image.h"

#include "builder/manifest.h"
#include "builder/tar.h"
#include "builder/unpack.h"

namespace airlock::builder {
namespace {

class Layout final : public Store {
 public:
  explicit Layout(Tree files) : files_{std::move(files)} {}

  Result<Input> open(std::string_view path) const {
    auto file = path.contains('\0') ? fail(Code::kNotFound, "") : files_.open(path);
    if (!file) return fail(Code::kInvalid, "the archive lacks the file {:.200}", path);
    return input_from(*std::move(file));
  }

  Result<std::string> read(std::string_view path) const {
    TRY(Input input, open(path));
    return read_all(std::move(input), kLargestJson, std::string{path});
  }

  bool has(std::string_view name) const { return files_.type_of(name) != 0; }

  Result<Input> open_manifest(std::string_view digest) override { return open_blob(digest); }
  Result<Input> open_blob(std::string_view digest) override {
    return open(join("blobs/sha256", digest.substr(digest.find(':') + 1)));
  }

 private:
  Tree files_;
};

Result<RunDefaults> unpack_oci(Layout& layout, std::string index, const Tree& draft) {
  TRY(Image image, find_image(layout, std::move(index), Several::kRefused));
  for (const Blob& layer : image.layers) {
    TRY(Input input, layout.open_blob(layer.digest));
    TRY(unpack_layer(verified(std::move(input), layer), draft, layer.digest));
  }
  return std::move(image.defaults);
}

// Here only the configuration has digests, which are of the layers without their compression.
Result<RunDefaults> unpack_docker(const Layout& layout, const Tree& draft) {
  TRY(const std::string listing, layout.read("manifest.json"));
  TRY(const SavedPaths paths, parse_saved_paths(listing));
  TRY(const std::string text, layout.read(paths.config));
  TRY(Config config, parse_config(text));
  if (config.layer_digests.size() != paths.layers.size()) {
    return fail(Code::kInvalid, "the archive has {} layers, and its configuration {}", paths.layers.size(),
                config.layer_digests.size());
  }
  for (size_t index = 0; index < paths.layers.size(); ++index) {
    const std::string& digest = config.layer_digests[index];
    TRY(const Input packed, layout.open(paths.layers[index]));
    const Input plain = bounded(decompressed(packed), builder_calls::kLargestArchive, "an unpacked archive");
    TRY(unpack_layer(verified(plain, digest), draft, digest));
  }
  return std::move(config.defaults);
}

}  // namespace

Result<RunDefaults> unpack_saved_image(const Input& archive, const Path& scratch, const Tree& draft) {
  TRY(const Scratch files, Scratch::make(scratch));
  if (const auto spread = unpack(archive, files.tree(), Dialect::kPlain); !spread) {
    return while_doing("the image's archive", spread.error());
  }
  Layout layout{files.tree()};
  if (layout.has("index.json")) {
    TRY(std::string index, layout.read("index.json"));
    if (lists_manifests(index) || !layout.has("manifest.json"))
      return unpack_oci(layout, std::move(index), draft);
  }
  if (layout.has("manifest.json")) return unpack_docker(layout, draft);
  return fail(
      Code::kInvalid,
      "the archive is not an image: it has neither index.json nor manifest.json, as `docker save` writes");
}

}  // namespace airlock::builder
