#include "node/sharing.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/crypto.h"
#include "base/log.h"

namespace airlock::node {
namespace {

// Whether the image is on this machine.
Result<bool> find_image(const Context& context, const std::string& digest) {
  const Path place = context.image(digest);
  const Path roots = absolute(image::blob_path(context.images_directory, {.digest = digest}));
  if (!file_exists(roots)) return touch(place);
  if (file_exists(place)) return true;
  TRY(remove_tree(place));
  if (::symlink(roots.c_str(), place.c_str()) == 0 || errno == EEXIST) return true;
  return errno_error("link {}", place.native());
}

Result<> evict_images(const Context& context) {
  TRY(const auto images, newest_first(context.earlier_images_directory));
  std::set<std::string> all;
  for (const Cached& image : images) all.insert(image.name);
  for (const std::string& name : surplus(images, all, Sharing::kMostImageBytes)) {
    TRY(context.scratch.remove(context.earlier_images_directory / name));
  }
  return {};
}

}  // namespace

Sharing::Sharing(std::shared_ptr<snapshot::Blobs> bucket, const std::string& master_key,
                 snapshot::Tuning tuning)
    : bucket_{std::move(bucket)},
      snapshots_{bucket_, master_key, tuning},
      images_{bucket_, master_key, tuning},
      bases_{bucket_, master_key, tuning} {}

Task<Result<>> Sharing::provide_images(const Context& context, snapshot::Description guest) {
  for (const std::string& digest : {guest.kernel, guest.initramfs, guest.layer}) {
    if (context.is_todays(digest)) continue;
    CO_TRY(const bool is_here, co_await context.workers.run([&] { return find_image(context, digest); }));
    if (is_here) continue;
    const auto turn = co_await fetching_.lock();
    const Scratch::Entry draft = context.scratch.take();
    CO_TRY(co_await transfers_.run([&] { return fetch_image(context, digest, *draft); }));
  }
  co_return Result<>{};
}

Result<> Sharing::fetch_image(const Context& context, const std::string& digest, const Path& draft) {
  if (file_exists(context.image(digest))) return {};  // Whoever had the turn before has fetched it.
  TRY(evict_images(context));
  TRY(images_.fetch(digest, draft, std::bind_front(&DiskGuard::check_room, &context.disk)));
  TRY(const std::string found, sha256_of_file(draft));
  if (found != digest) return fail(Code::kInternal, "image {} is not what its digest says", digest);
  if (::chmod(draft.c_str(), 0444) < 0) return errno_error("set the mode of image {}", digest);
  TRY(sync_path(draft));
  log::info("fetched image {:.12}", digest);
  return rename_durably(draft, context.image(digest));
}

Result<SnapshotSize> Sharing::save(const StoredSnapshot& name, const snapshot::Contents& contents,
                                   std::optional<SnapshotId> like, const Path& images_directory,
                                   const Base* base, Time now) {
  const snapshot::Description& guest = contents.description;
  TRY(images_.publish_those_of(images_directory, guest));
  TRY(const SnapshotSize size, snapshots_.save(name, contents, like));
  if (!guest.memory || guest.memory->base.empty()) return size;
  // Only now: see bucket_bases.h.
  const auto published = base != nullptr
                             ? bases_.publish(owner_of_base(name.tenant, guest), *base, guest, now)
                             : fail(Code::kInternal, "it is not here");
  if (published) return size;
  std::ignore = snapshots_.remove(name);
  return while_doing("publish the base of snapshot " + name.id.text(), published.error());
}

Result<> Sharing::collect(Time now) {
  TRY(snapshots_.collect());
  TRY(images_.collect());
  const auto needed_bases = [this]() -> Result<std::set<std::string>> {
    TRY(snapshot::Dependencies needed, snapshots_.dependencies());
    if (!needed.complete) return fail(Code::kConflict, "a snapshot cannot be read, and might need any base");
    return std::move(needed.bases);
  };
  return bases_.collect({.has = std::bind_front(&Sharing::has, this), .needed_bases = needed_bases}, now);
}

}  // namespace airlock::node
