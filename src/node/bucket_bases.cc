#include "node/bucket_bases.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "node/record.h"
#include "snapshot/names.h"

namespace airlock::node {
namespace {

using snapshot::kManifests;
using snapshot::Part;

constexpr std::string_view kDoomed = "doomed/";
constexpr std::string_view kUses = "uses/";
constexpr size_t kStemDigits = 20;
constexpr size_t kRandomDigits = 12;  // The last group of a UUID.

std::string stem_of(const std::string& digest) { return digest.substr(0, kStemDigits); }
std::string stem_of(const StoredSnapshot& copy) { return stem_of(copy.id.uuid.hex()); }

Result<StoredSnapshot> new_copy(const TenantId& owner, const std::string& digest) {
  const auto uuid = Uuid::parse_hex(stem_of(digest) + to_hex(random_bytes(kRandomDigits / 2)));
  if (!uuid) return fail(Code::kInvalid, "{} is not the digest of a base", printable(digest));
  return StoredSnapshot{.tenant = owner, .id = {*uuid}};
}

std::string name_in(std::string_view folder, const StoredSnapshot& copy) {
  return fmt::format("{}{}", folder, snapshot::manifest_name(copy).substr(kManifests.size()));
}

// That of every copy of the same base.
std::string prefix_in(std::string_view folder, const StoredSnapshot& copy) {
  const std::string name = name_in(folder, copy);
  return name.substr(0, name.size() - kRandomDigits);
}

int64_t day_of(Time time) { return std::chrono::floor<std::chrono::days>(time).time_since_epoch().count(); }

Result<> put_mark(snapshot::Blobs& blobs, std::string name) {
  const snapshot::Blob mark{.name = std::move(name), .content = "\n"};
  auto put = blobs.put({&mark, 1});
  return !put && put.error().code == Code::kAlreadyExists ? Result<>{} : put;
}

Result<> spare_needed(std::vector<StoredSnapshot>& copies, const BucketBases::Tenants& tenants) {
  if (copies.empty()) return {};
  TRY(const auto digests, tenants.needed_bases());
  std::set<std::string> stems;
  for (const std::string& digest : digests) stems.insert(stem_of(digest));
  std::erase_if(copies, [&](const StoredSnapshot& copy) { return stems.contains(stem_of(copy)); });
  return {};
}

}  // namespace

TenantId owner_of_base(const TenantId& tenant, const snapshot::Description& guest) {
  return guest.release ? tenant : cluster_owner();
}

Result<std::vector<StoredSnapshot>> BucketBases::list(std::string_view prefix) {
  TRY(const auto names, copies_.blobs().list(prefix));
  std::vector<StoredSnapshot> copies;
  for (const std::string& name : names) {
    auto copy =
        snapshot::parse_manifest_name(fmt::format("{}{}", kManifests, name.substr(name.find('/') + 1)));
    if (copy) copies.push_back(*std::move(copy));
  }
  return copies;
}

Result<> BucketBases::doom(const StoredSnapshot& copy) {
  return put_mark(copies_.blobs(), name_in(kDoomed, copy));
}

Result<> BucketBases::note_use(const std::string& digest, Time now) {
  return put_mark(copies_.blobs(), fmt::format("{}{}.{}", kUses, stem_of(digest), day_of(now)));
}

Result<> BucketBases::publish(const TenantId& owner, const Base& base, const snapshot::Description& guest,
                              Time now) {
  TRY(const StoredSnapshot name, new_copy(owner, base.digest()));
  // In this order, because a doom is removed after its copy.
  TRY(const auto doomed, list(prefix_in(kDoomed, name)));
  TRY(const auto copies, list(prefix_in(kManifests, name)));
  for (const StoredSnapshot& copy : copies) {
    if (std::ranges::find(doomed, copy) == doomed.end()) return {};
  }

  snapshot::Contents contents{.description = guest};
  contents.description.sandbox = {};
  TRY(contents.memory, source_of(base.memory()));
  TRY(contents.disk, source_of(base.disk()));
  TRY(contents.device_state, read_file(base.state()));
  TRY(const std::string found, digest_of_memory(base.memory()));
  if (found != base.digest()) return fail(Code::kInternal, "its base {} is damaged", base.digest());
  TRY(note_use(found, now));
  TRY(const SnapshotSize size, copies_.store().save(name, contents, std::nullopt));
  log::info("published base {:.12}, in {} MiB", found, size.stored_bytes / kMiB);
  return {};
}

Result<> BucketBases::write_out(const StoredSnapshot& copy, const std::string& digest, const Base& draft,
                                const DiskGuard& disk) {
  TRY(const auto reader, copies_.store().open(copy));
  const snapshot::Description& guest = reader->description();
  if (!guest.memory || guest.memory->base != digest) return fail(Code::kInternal, "it is another base");
  TRY(disk.check_room(total_length(reader->extents(Part::kMemory)) +
                      total_length(reader->extents(Part::kDisk))));
  TRY(remove_tree(draft.directory));
  TRY(make_directory(draft.directory, 0700));
  TRY(write_part(*reader, Part::kMemory, guest.resources.memory_mib * kMiB, draft.memory()));
  TRY(write_part(*reader, Part::kDisk, guest.resources.disk_mib * kMiB, draft.disk()));
  TRY(const std::string state, reader->device_state());
  TRY(replace_file(draft.state(), state, 0444));
  TRY(replace_file(draft.record(), to_text(Record{.description = guest}), 0444));
  TRY(const std::string found, draft.seal());
  if (found != digest) return fail(Code::kInternal, "its memory has another digest");
  return {};
}

Result<> BucketBases::fetch(const TenantId& owner, const std::string& digest, const Base& draft,
                            const DiskGuard& disk) {
  TRY(const StoredSnapshot any, new_copy(owner, digest));
  TRY(const auto copies, list(prefix_in(kManifests, any)));
  std::string why = "is missing from the bucket";
  for (const StoredSnapshot& copy : copies) {
    const auto written = write_out(copy, digest, draft, disk);
    if (written) return {};
    if (!is_loss(written.error())) return while_doing("fetch its base " + digest, written.error());
    why = "cannot be read from the bucket: " + written.error().message;
    std::ignore = doom(copy);  // So a node that has the base publishes it again.
  }
  return fail(Code::kConflict, "its base {} {}", digest, why);
}

Result<std::string> BucketBases::follow(const TenantId& owner, std::string_view recipe) {
  const auto reader = recipes_.store().open({owner, id_for(recipe)});
  if (!reader && !is_loss(reader.error())) return Failure{reader.error()};
  if (!reader || !(*reader)->description().memory) return "";
  return (*reader)->description().memory->base;
}

Result<bool> BucketBases::lead(const TenantId& owner, std::string_view recipe,
                               const snapshot::Description& guest) {
  return recipes_.add({owner, id_for(recipe)}, {.description = guest});
}

Result<> BucketBases::forget(const TenantId& owner, std::string_view recipe) {
  return recipes_.store().remove({owner, id_for(recipe)});
}

Result<std::set<std::string>> BucketBases::drop_old_uses(Time now) {
  TRY(const auto names, copies_.blobs().list(kUses));
  std::set<std::string> used;
  std::vector<std::string> old;
  for (const std::string& name : names) {
    const auto day = parse_number<int64_t>(std::string_view{name}.substr(name.rfind('.') + 1));
    if (day && *day >= day_of(now - kKeptUnused)) {
      used.insert(stem_of(name.substr(kUses.size())));
    } else if (day) {
      old.push_back(name);
    }
  }
  TRY(copies_.blobs().remove(old));
  return used;
}

Result<std::vector<StoredSnapshot>> BucketBases::find_unwanted(const Tenants& tenants, Time now) {
  // In this order, because a use is noted before its copy is stored.
  TRY(const auto copies, list(kManifests));
  TRY(const auto used, drop_old_uses(now));
  std::vector<StoredSnapshot> unwanted;
  std::map<StoredSnapshot, std::optional<SnapshotId>> releases;
  for (const StoredSnapshot& copy : copies) {
    std::optional<SnapshotId> release;
    if (const auto known = releases_.find(copy); known != releases_.end()) {
      release = releases[copy] = known->second;
    } else if (const auto reader = copies_.store().open(copy)) {
      release = releases[copy] = (*reader)->description().release;
    } else if (reader.error().code == Code::kUnavailable) {
      return Failure{reader.error()};
    }
    bool is_wanted = used.contains(stem_of(copy));
    if (is_wanted && release) {
      TRY(is_wanted, tenants.has({copy.tenant, *release}));
    }
    if (!is_wanted) unwanted.push_back(copy);
  }
  releases_ = std::move(releases);
  return unwanted;
}

// The dooms and the recipes of copies that have gone. Both are stored after their copies, so are listed
// first.
Result<> BucketBases::drop_leftovers() {
  TRY(const auto doomed, list(kDoomed));
  TRY(const auto recipes, recipes_.store().list());
  TRY(const auto listed, list(kManifests));
  const std::set<StoredSnapshot> copies{listed.begin(), listed.end()};
  std::vector<std::string> marks;
  for (const StoredSnapshot& copy : doomed) {
    if (!copies.contains(copy)) marks.push_back(name_in(kDoomed, copy));
  }
  TRY(copies_.blobs().remove(marks));

  std::set<std::string> stems;
  for (const StoredSnapshot& copy : copies) stems.insert(stem_of(copy));
  for (const StoredSnapshot& recipe : recipes) {
    const auto reader = recipes_.store().open(recipe);
    if (!reader && reader.error().code == Code::kUnavailable) return Failure{reader.error()};
    const auto memory = reader ? (*reader)->description().memory : std::nullopt;
    const bool is_dead = reader ? !memory || !stems.contains(stem_of(memory->base)) : is_loss(reader.error());
    if (is_dead) TRY(recipes_.store().remove(recipe));
  }
  return {};
}

Result<> BucketBases::collect(const Tenants& tenants, Time now) {
  const std::scoped_lock lock{collecting_};
  // First, as these fail under a wrong master key, to which everything would look damaged.
  TRY(copies_.store().collect());
  TRY(recipes_.store().collect());

  TRY(auto unwanted, find_unwanted(tenants, now));
  TRY(spare_needed(unwanted, tenants));
  for (const StoredSnapshot& copy : unwanted) TRY(doom(copy));
  TRY(spare_needed(unwanted, tenants));
  for (const StoredSnapshot& copy : unwanted) {
    TRY(copies_.store().remove(copy));
    log::info("removed base {:.12} from the bucket", stem_of(copy));
  }
  return drop_leftovers();
}

}  // namespace airlock::node
