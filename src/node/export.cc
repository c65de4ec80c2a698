#include "node/export.h"

#include "base/text.h"
#include "image/adoption.h"
#include "node/bucket_bases.h"
#include "node/bucket_images.h"
#include "node/instance.h"
#include "snapshot/keys.h"
#include "snapshot/names.h"

namespace airlock::node {
namespace {

using snapshot::Blobs;

constexpr snapshot::Tuning kShared{.is_shared = true};
constexpr uint64_t kMostBlobBytes = 128 * kMiB;  // A manifest may have four sections of 16 MiB.

struct Needs {
  TenantId tenant;
  snapshot::Description guest;
};

Result<std::string> read_blob(Blobs& blobs, const std::string& name) {
  TRY(const uint64_t size, blobs.size_of(name));
  if (size > kMostBlobBytes) return fail(Code::kTooLarge, "{} is larger than any blob of a snapshot", name);
  std::string content(size, '\0');
  TRY(const size_t count, blobs.get(name, 0, content));
  content.resize(count);
  return content;
}

// Blobs are copied as they are, so that snapshots go on sharing their data.
class Export {
 public:
  Export(Path state, Path images, const std::string& master_key, std::shared_ptr<Blobs> own,
         std::shared_ptr<Blobs> bucket, const std::function<void(std::string_view)>& progress)
      : state_{std::move(state)},
        images_directory_{std::move(images)},
        master_key_{master_key},
        own_{std::move(own)},
        bucket_{std::move(bucket)},
        progress_{progress} {}

  Result<> run() {
    if (own_) {
      TRY(check_keys());
      TRY(copy(snapshot::kKeys));  // First, or a release's base would make its tenant another.
      TRY(survey_snapshots());
    }
    survey_lives();
    TRY(publish_images());
    TRY(publish_bases());
    if (!own_) return {};
    TRY(copy(snapshot::kPacks));
    return copy(snapshot::kManifests);
  }

 private:
  void say(std::string_view line) const {
    if (progress_) progress_(line);
  }

  // A loss on the machine is no reason to leave the rest behind.
  Result<> unless_lost_here(Result<> outcome, const Path& file) const {
    if (outcome || !is_loss(outcome.error())) return outcome;
    if (file_exists(file) && !outcome.error().message.ends_with("is damaged")) return outcome;
    say("Left out: " + outcome.error().message);
    return {};
  }

  Result<> check_keys() const {
    TRY(snapshot::Keys(*own_, master_key_).check_master());
    TRY(snapshot::Keys(*bucket_, master_key_).check_master());
    TRY(const auto names, own_->list(snapshot::kKeys));
    for (const std::string& name : names) {
      const auto tenant = snapshot::parse_key_name(name);
      TRY(const uint64_t size, bucket_->size_of(name));
      if (!tenant || size == 0) continue;
      TRY(const std::string ours, read_blob(*own_, name));
      TRY(const std::string theirs, read_blob(*bucket_, name));
      if (ours == theirs) continue;
      return fail(Code::kConflict, "the bucket has another key for tenant {}; give --bucket an empty prefix",
                  printable(tenant->name));
    }
    return {};
  }

  Result<> copy(std::string_view folder) const {
    TRY(auto names, own_->list(folder));
    TRY(const auto listed, bucket_->list(folder));
    const std::set<std::string> there{listed.begin(), listed.end()};
    std::erase_if(names, [&](const std::string& name) { return there.contains(name); });
    for (size_t done = 0; done < names.size(); ++done) {
      if (done % 100 == 0) say(fmt::format("Copying {}: {} of {} done", folder, done, names.size()));
      snapshot::Blob blob{.name = names[done]};
      TRY(blob.content, read_blob(*own_, blob.name));
      if (auto put = bucket_->put({&blob, 1}); !put && put.error().code != Code::kAlreadyExists) return put;
    }
    return {};
  }

  Result<> survey_snapshots() {
    snapshot::Store store{own_, master_key_};
    TRY(const auto names, store.list());
    for (const StoredSnapshot& name : names) {
      tenants_[name.id] = name.tenant;
      const auto reader = store.open(name);
      if (reader) note({name.tenant, (*reader)->description()});
      if (!reader) say("Copied as it is: " + reader.error().message);
    }
    return {};
  }

  void survey_lives() {
    for (const std::string& name : list_directory(state_ / "lives").value_or(std::vector<std::string>{})) {
      const auto record =
          parse_record(read_file(state_ / "lives" / name / kRecordFile, kLongestRecord).value_or(""));
      if (!record) continue;
      snapshot::Description guest = record->description;
      // Only a running VM needs its base, and that keeps it here.
      const bool has_owner = !guest.release || tenants_.contains(*guest.release);
      if (!has_owner || !file_exists(state_ / "bases" / guest.memory->base)) guest.memory.reset();
      note({guest.release && has_owner ? tenants_.at(*guest.release) : cluster_owner(), guest});
    }
  }

  void note(const Needs& needs) {
    const snapshot::Description& guest = needs.guest;
    images_.insert({guest.kernel, guest.initramfs, guest.layer});
    if (guest.memory && !guest.memory->base.empty()) bases_.try_emplace(guest.memory->base, needs);
  }

  Result<> publish_images() const {
    say("Copying the images");
    BucketImages shared{bucket_, master_key_, kShared};
    if (image::load(images_directory_)) {
      TRY(const image::Manifest ours, image::read_manifest(images_directory_));
      TRY(const auto theirs, shared.manifest_of(ours.debian.recipe));
      if (!theirs) TRY(shared.offer(images_directory_, ours));
    }
    for (const std::string& digest : images_) {
      TRY(unless_lost_here(shared.publish(images_directory_, digest),
                           image::blob_path(images_directory_, {.digest = digest})));
    }
    return {};
  }

  // With their recipes, so that a node needs one base for a template's creates and for these wakes.
  Result<> publish_bases() const {
    const Path directory = state_ / "bases";
    std::multimap<std::string, std::string> recipes;
    for (const std::string& name : list_directory(directory).value_or(std::vector<std::string>{})) {
      std::error_code no_link;
      recipes.emplace(read_symlink(directory / name, no_link), name);
    }
    BucketBases shared{bucket_, master_key_, kShared};
    for (const auto& [digest, needs] : bases_) {
      say(fmt::format("Copying base {:.12}", digest));
      const Base base{directory / digest};
      const TenantId owner = owner_of_base(needs.tenant, needs.guest);
      const auto published = shared.publish(owner, base, needs.guest, std::chrono::system_clock::now());
      TRY(unless_lost_here(published, base.memory()));
      if (!published) continue;
      for (auto [recipe, end] = recipes.equal_range(digest); recipe != end; ++recipe) {
        TRY(shared.lead(owner, recipe->second, needs.guest));
      }
    }
    return {};
  }

  const Path state_;
  const Path images_directory_;
  const std::string& master_key_;
  const std::shared_ptr<Blobs> own_;  // Null if no server has run here.
  const std::shared_ptr<Blobs> bucket_;
  const std::function<void(std::string_view)>& progress_;
  std::map<SnapshotId, TenantId> tenants_;
  std::set<std::string> images_;
  std::map<std::string, Needs> bases_;
};

}  // namespace

Result<> export_to_bucket(const Path& state_directory, const Path& images_directory,
                          const std::string& master_key, std::shared_ptr<Blobs> bucket,
                          const std::function<void(std::string_view)>& progress) {
  std::shared_ptr<Blobs> own;
  if (file_exists(state_directory / "snapshots")) {
    TRY(own, snapshot::open_directory_blobs(state_directory / "snapshots"));
  }
  return Export{state_directory, images_directory, master_key, std::move(own), std::move(bucket), progress}
      .run();
}

}  // namespace airlock::node
