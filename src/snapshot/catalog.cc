#include "snapshot/catalog.h"

#include <algorithm>

#include "base/log.h"
#include "snapshot/names.h"
#include "snapshot/reader.h"

namespace airlock::snapshot {

Result<bool> Catalog::contains(const StoredSnapshot& name) const {
  std::array<char, 1> byte{};
  const auto count = blobs_.get(manifest_name(name), 0, byte);
  if (!count && count.error().code != Code::kNotFound) return Failure{count.error()};
  return count.has_value();
}

Result<> Catalog::check_unused(const StoredSnapshot& name) const {
  TRY(const bool taken, contains(name));
  if (taken) return fail(Code::kAlreadyExists, "it exists already");
  return {};
}

Result<> Catalog::add(const StoredSnapshot& name, std::span<const Blob> blobs, bool& undone) {
  Shelf& shelf = shelf_of(name.id);
  const std::scoped_lock lock{shelf.mutex};
  TRY(check_unused(name));  // So the manifest that a failure removes can only be ours.
  shelf.needs.erase(name);
  auto put = blobs_.put(blobs);
  if (!put && put.error().code != Code::kAlreadyExists)
    undone = blobs_.remove({&blobs.back().name, 1}).has_value();
  return put;
}

Result<Manifest> Catalog::open(const Vault& vault, const SnapshotId& id, Pins::Hold& hold) {
  // No remove can come between the reading and the pinning.
  const std::scoped_lock lock{shelf_of(id).mutex};
  TRY(Manifest manifest, read_manifest(vault, id));
  for (const PackInfo& pack : manifest.head.packs) hold.add(pack.id);
  return manifest;
}

Result<> Catalog::remove(const StoredSnapshot& name) {
  Shelf& shelf = shelf_of(name.id);
  const std::scoped_lock lock{shelf.mutex};
  shelf.needs.erase(name);
  TRY(blobs_.remove(std::array{manifest_name(name)}));
  return {};
}

Result<std::vector<StoredSnapshot>> Catalog::list() const {
  TRY(const auto names, blobs_.list(kManifests));
  std::vector<StoredSnapshot> snapshots;
  for (const std::string& name : names) {
    if (auto snapshot = parse_manifest_name(name)) snapshots.push_back(*std::move(snapshot));
  }
  return snapshots;
}

Result<Dependencies> Catalog::dependencies() {
  Dependencies all;
  const auto add_needs = [&](const Needs& needs) {
    if (!needs.base.empty()) all.bases.insert(needs.base);
    if (!needs.vmm_build.empty()) all.vmm_builds.insert(needs.vmm_build);
  };
  TRY(const auto unreadable, survey(add_needs));
  all.complete = unreadable.empty();
  return all;
}

// A save pins each pack, new or reused, until its manifest is stored. So a pack that is needed is named by a
// manifest that the survey finds, or was pinned at some time since before the survey began.
Result<uint64_t> Catalog::collect() {
  const std::scoped_lock lock{collecting_};
  TRY(keys_.check_master());
  const Pins::Watch watch{pins_};
  std::vector<PackId> needed;
  const auto mark = [&](const Needs& needs) {
    needed.insert(needed.end(), needs.packs.begin(), needs.packs.end());
  };
  TRY(const auto unreadable, survey(mark));
  std::ranges::sort(needed);
  for (const auto& [tenant, error] : unreadable) {
    log::warning("keeping all snapshot data of tenant {}: {}", tenant.name, error.message);
  }

  TRY(const auto names, blobs_.list(kPacks));
  std::map<TenantId, std::vector<std::string>> garbage;
  for (const std::string& name : names) {
    const auto pack = parse_pack_name(name);
    if (!pack || std::ranges::binary_search(needed, pack->id) || watch.has_seen(pack->id)) continue;
    if (!unreadable.contains(pack->tenant)) garbage[pack->tenant].push_back(name);
  }

  // A manifest that the survey missed may still be in the middle of its removal. Once that is durable, no
  // power cut can bring it back without its packs.
  for (Shelf& shelf : shelves_) {
    const std::scoped_lock wait{shelf.mutex};
  }

  TRY(uint64_t freed, blobs_.sweep());
  for (const auto& [tenant, packs] : garbage) {
    if (!keys_.open(tenant)) continue;
    TRY(const uint64_t bytes, blobs_.remove(packs));
    freed += bytes;
  }
  return freed;
}

Catalog::Shelf& Catalog::shelf_of(const SnapshotId& id) {
  return shelves_.at(static_cast<unsigned char>(id.uuid.bytes.back()) % shelves_.size());
}

Result<std::map<TenantId, Error>> Catalog::survey(const std::function<void(const Needs&)>& visit) {
  TRY(const auto names, list());
  std::map<TenantId, Error> unreadable;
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

Result<Catalog::Needs> Catalog::read_needs(const StoredSnapshot& name) const {
  TRY(const Vault vault, keys_.open(name.tenant));
  TRY(const Head head, read_head(vault, name.id));
  Needs needs;
  for (const PackInfo& pack : head.packs) needs.packs.push_back(pack.id);
  if (const auto& memory = head.description.memory) {
    needs.base = memory->base;
    needs.vmm_build = memory->vmm.build;
  }
  return needs;
}

}  // namespace airlock::snapshot
