#include "node/shared_images.h"

#include "image/adoption.h"
#include "image/recipe.h"
#include "node/bucket_images.h"

namespace airlock::node {
namespace {

Result<image::Manifest> agree_on_manifest(BucketImages& shared, const image::Options& wanted) {
  const std::string recipe = image::recipe_digest();
  TRY(auto theirs, shared.manifest_of(recipe));
  if (theirs) return *std::move(theirs);
  TRY(image::prepare(wanted));
  TRY(theirs, shared.manifest_of(recipe));  // That may have taken minutes.
  if (theirs) return *std::move(theirs);

  if (wanted.progress) wanted.progress("Publishing the images to the bucket");
  TRY(const image::Manifest ours, image::read_manifest(wanted.directory));
  TRY(shared.offer(wanted.directory, ours));
  TRY(theirs, shared.manifest_of(recipe));
  if (!theirs) return fail(Code::kUnavailable, "the bucket does not show the images that it has just taken");
  return *std::move(theirs);
}

}  // namespace

Result<image::Images> prepare_shared_images(snapshot::Blobs& bucket, const std::string& master_key,
                                            const image::Options& wanted) {
  // On this thread alone, since the caller goes on to fork.
  BucketImages shared{std::shared_ptr<snapshot::Blobs>{std::shared_ptr<void>{}, &bucket},
                      master_key,
                      {.most_threads = 1, .is_shared = true, .most_requests = 1}};
  const auto manifest = agree_on_manifest(shared, wanted);
  if (!manifest) return while_doing("get the cluster's images", manifest.error());
  const auto fetch = [&](const image::Blob& blob, const Path& file) {
    return shared.fetch(blob.digest, file);
  };
  TRY(image::Images images, image::adopt(wanted, *manifest, fetch));
  // A newer agent, or the operator's kernel, gives others than the cluster's manifest has.
  TRY(const image::Manifest ours, image::read_manifest(wanted.directory));
  for (const image::Blob& blob : blobs_of(ours)) TRY(shared.publish(wanted.directory, blob.digest));
  return images;
}

}  // namespace airlock::node
