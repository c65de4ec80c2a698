#include "node/bucket_images.h"

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::node {
namespace {

StoredSnapshot name_of_image(const std::string& digest) {
  return {cluster_owner(), id_for("image " + digest)};
}
StoredSnapshot name_of_recipe(const std::string& recipe) {
  return {cluster_owner(), id_for("recipe " + recipe)};
}

// The place of a device state serves for a short text.
snapshot::Contents with_text(std::string text) {
  return {.description = {.memory = snapshot::Description::Memory{}}, .device_state = std::move(text)};
}

}  // namespace

Result<> BucketImages::publish(const Path& directory, const std::string& digest) {
  if (const std::scoped_lock lock{mutex_}; published_.contains(digest)) return {};
  const auto published = [&]() -> Result<> {
    TRY(const bool is_there, has_snapshot(annex_.blobs(), name_of_image(digest)));
    if (is_there) return {};
    // Nothing could ever replace a wrong one.
    const Path file = image::blob_path(directory, {.digest = digest});
    TRY(const std::string found, sha256_of_file(file));
    if (found != digest) return fail(Code::kInternal, "{} is damaged", file.native());
    std::error_code error;
    snapshot::Contents contents = with_text(std::to_string(file_size(file, error)));
    if (error) return system_failure(error.value(), "measure " + file.native());
    TRY(contents.disk, source_of(file));
    TRY(annex_.add(name_of_image(digest), contents));
    return {};
  }();
  if (!published) return while_doing("publish image " + digest, published.error());
  const std::scoped_lock lock{mutex_};
  published_.insert(digest);
  return {};
}

Result<> BucketImages::publish_those_of(const Path& directory, const snapshot::Description& description) {
  for (const std::string& digest : {description.kernel, description.initramfs, description.layer}) {
    TRY(publish(directory, digest));
  }
  return {};
}

Result<> BucketImages::fetch(const std::string& digest, const Path& file, const CheckRoom& check_room) {
  const auto fetched = [&]() -> Result<> {
    TRY(const auto reader, annex_.store().open(name_of_image(digest)));
    TRY(const std::string text, reader->device_state());
    const auto size = parse_number<uint64_t>(text);
    if (!size) return fail(Code::kInternal, "it has no size");
    if (check_room) TRY(check_room(total_length(reader->extents(snapshot::Part::kDisk))));
    return write_part(*reader, snapshot::Part::kDisk, *size, file);
  }();
  if (fetched) return {};
  if (fetched.error().code != Code::kNotFound) return while_doing("fetch image " + digest, fetched.error());
  return fail(Code::kInternal, "image {} is missing from the bucket", digest);
}

Result<std::optional<image::Manifest>> BucketImages::manifest_of(const std::string& recipe) {
  const auto reader = annex_.store().open(name_of_recipe(recipe));
  if (!reader && reader.error().code == Code::kNotFound) return std::nullopt;
  if (!reader) return Failure{reader.error()};
  TRY(const std::string text, (*reader)->device_state());
  return image::parse_manifest(text);
}

Result<> BucketImages::offer(const Path& directory, const image::Manifest& manifest) {
  for (const image::Blob& blob : blobs_of(manifest)) TRY(publish(directory, blob.digest));
  TRY(annex_.add(name_of_recipe(manifest.debian.recipe), with_text(to_text(manifest))));
  return {};
}

}  // namespace airlock::node
