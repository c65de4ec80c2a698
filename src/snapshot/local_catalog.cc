// The catalog of blobs that no other process uses: locks and pins keep a collection from what is in use.
#include <algorithm>
#include <array>
#include <mutex>

#include "snapshot/catalog.h"
#include "snapshot/names.h"
#include "snapshot/reader.h"

namespace airlock::snapshot {
namespace {

class LocalCatalog final : public Catalog {
 public:
  LocalCatalog(Blobs& blobs, const Keys& keys, Pins& pins) : Catalog{blobs, keys}, pins_{pins} {}

  Result<> add(const StoredSnapshot& name, std::span<const Blob> blobs, Duration began,
               bool& undone) override;
  Result<Manifest> open(const Vault& vault, const SnapshotId& id, Pins::Hold& hold) override;
  Result<> remove(const StoredSnapshot& name) override;
  Result<Dependencies> dependencies() override;
  Result<uint64_t> collect() override;

 private:
  // The lock is held while one of the shelf's manifests is read, stored or removed.
  struct Shelf {
    std::mutex mutex;
    std::map<StoredSnapshot, Needs> needs;
  };

  Shelf& shelf_of(const SnapshotId& id);

  // Visits every snapshot whose head can be read.
  Result<Unreadable> survey(const std::function<void(const Needs&)>& visit);
  Result<Needs> read_needs(const StoredSnapshot& name) const;

  Pins& pins_;
  std::array<Shelf, 64> shelves_;
  std::mutex collecting_;
};

Result<> LocalCatalog::add(const StoredSnapshot& name, std::span<const Blob> blobs, Duration, bool& undone) {
  Shelf& shelf = shelf_of(name.id);
  const std::scoped_lock lock{shelf.mutex};
  TRY(check_unused(name));  // So the manifest that a failure removes can only be ours.
  shelf.needs.erase(name);
  auto put = blobs_.put(blobs);
  if (!put && put.error().code != Code::kAlreadyExists)
    undone = blobs_.remove({&blobs.back().name, 1}).has_value();
  return put;
}

Result<Manifest> LocalCatalog::open(const Vault& vault, const SnapshotId& id, Pins::Hold& hold) {
  // No remove can come between the reading and the pinning.
  const std::scoped_lock lock{shelf_of(id).mutex};
  TRY(Manifest manifest, read_manifest(vault, id));
  for (const PackInfo& pack : manifest.head.packs) hold.add(pack.id);
  return manifest;
}

Result<> LocalCatalog::remove(const StoredSnapshot& name) {
  Shelf& shelf = shelf_of(name.id);
  const std::scoped_lock lock{shelf.mutex};
  shelf.needs.erase(name);
  TRY(blobs_.remove(std::array{manifest_name(name)}));
  return {};
}

Result<Dependencies> LocalCatalog::dependencies() {
  Dependencies all;
  TRY(const auto unreadable, survey([&](const Needs& needs) { needs.add_to(all); }));
  all.complete = unreadable.empty();
  return all;
}

// A save pins each pack, new or reused, until its manifest is stored. So a pack that is needed is named by a
// manifest that the survey finds, or was pinned at some time since before the survey began.
Result<uint64_t> LocalCatalog::collect() {
  const std::scoped_lock lock{collecting_};
  TRY(keys_.check_master());
  const Pins::Watch watch{pins_};
  std::vector<PackId> needed;
  const auto mark = [&](const Needs& needs) {
    needed.insert(needed.end(), needs.packs.begin(), needs.packs.end());
  };
  TRY(const auto unreadable, survey(mark));
  std::ranges::sort(needed);

  TRY(const auto names, blobs_.list(kPacks));
  Garbage garbage;
  for (const std::string& name : names) {
    const auto pack = parse_pack_name(name);
    if (!pack || std::ranges::binary_search(needed, pack->id) || watch.has_seen(pack->id)) continue;
    garbage[pack->tenant].push_back(name);
  }

  // A manifest that the survey missed may still be in the middle of its removal. Once that is durable, no
  // power cut can bring it back without its packs.
  for (Shelf& shelf : shelves_) {
    const std::scoped_lock wait{shelf.mutex};
  }

  TRY(const uint64_t swept, blobs_.sweep());
  TRY(const uint64_t freed, remove_packs(garbage, unreadable));
  return swept + freed;
}

LocalCatalog::Shelf& LocalCatalog::shelf_of(const SnapshotId& id) {
  return shelves_.at(static_cast<unsigned char>(id.uuid.bytes.back()) % shelves_.size());
}

Result<Unreadable> LocalCatalog::survey(const std::function<void(const Needs&)>& visit) {
  TRY(const auto names, list());
  Unreadable unreadable;
  for (const StoredSnapshot& name : names) {
    Shelf& shelf = shelf_of(name.id);
    const std::scoped_lock lock{shelf.mutex};
    auto known = shelf.needs.find(name);
    if (known == shelf.needs.end()) {
      auto needs = read_needs(name);
      if (!needs && needs.error().code != Code::kNotFound) {
        unreadable.try_emplace(name.tenant, about_snapshot(name.id, needs.error()).error());
      }
      if (!needs) continue;
      known = shelf.needs.emplace(name, *std::move(needs)).first;
    }
    visit(known->second);
  }
  return unreadable;
}

Result<Needs> LocalCatalog::read_needs(const StoredSnapshot& name) const {
  TRY(const Vault vault, keys_.open(name.tenant));
  TRY(const Head head, read_head(vault, name.id));
  return Needs::of(head);
}

}  // namespace

std::unique_ptr<Catalog> make_local_catalog(Blobs& blobs, const Keys& keys, Pins& pins) {
  return std::make_unique<LocalCatalog>(blobs, keys, pins);
}

}  // namespace airlock::snapshot
