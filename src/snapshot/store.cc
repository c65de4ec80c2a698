#include "snapshot/store.h"

#include <algorithm>

#include "base/defer.h"
#include "base/log.h"
#include "snapshot/catalog.h"
#include "snapshot/names.h"
#include "snapshot/part_writer.h"
#include "snapshot/reader.h"

namespace airlock::snapshot {
namespace {

template <typename T>
Result<T> naming(const SnapshotId& id, Result<T> result) {
  if (!result) return about_snapshot(id, std::move(result).error());
  return result;
}

Result<> check_tenant(const TenantId& tenant) {
  if (!tenant.name.empty() && tenant.name.size() <= kMostTenantBytes) return {};
  return invalid_field("tenant", fmt::format("must have 1 to {} bytes", kMostTenantBytes));
}

Result<> check_source(std::string_view field, const Source& source) {
  uint64_t end = 0;
  for (const Extent& extent : source.extents) {
    if (extent.length == 0 || extent.offset % kPageBytes != 0 || extent.length % kPageBytes != 0) {
      return invalid_field(field, "must list whole pages");
    }
    if (extent.offset < end) return invalid_field(field, "must list its extents in rising order");
    if (extent.offset > kMostPartBytes || extent.length > kMostPartBytes - extent.offset) {
      return invalid_field(field, fmt::format("must end within {} GiB", kMostPartBytes / kGiB));
    }
    end = extent.end();
  }
  return {};
}

Result<> check_contents(const Contents& contents) {
  TRY(check_source("disk", contents.disk));
  TRY(check_source("memory", contents.memory));
  if (!contents.description.memory && !(contents.memory.extents.empty() && contents.device_state.empty())) {
    return invalid_field("description", "must have memory if there is memory or device state to store");
  }
  return {};
}

}  // namespace

struct Store::State {
  State(std::shared_ptr<Blobs> owned, std::string master_key, Tuning chosen)
      : blobs{std::move(owned)}, tuning{chosen}, keys{*blobs, std::move(master_key), tuning.is_shared} {}

  Result<SnapshotSize> save(const StoredSnapshot& name, const Contents& contents,
                            std::optional<SnapshotId> like) {
    const Duration began = time_since_boot();
    TRY(check_tenant(name.tenant));
    TRY(check_contents(contents));
    TRY(catalog->check_unused(name));
    TRY(const Vault vault, keys.open_or_make(name.tenant));

    Pins::Hold old_packs{pins};
    std::optional<Manifest> old;
    if (like) {
      auto opened = catalog->open(vault, *like, old_packs);
      if (!opened && is_outage(opened.error())) return Failure{opened.error()};
      if (opened) old = *std::move(opened);
    }

    Pins::Hold new_packs{pins};
    bool undone = true;
    Defer clean_up{[&] {
      if (undone) discard(name, new_packs);
    }};
    Head head{.description = contents.description};
    SnapshotSize size{.has_memory = head.description.memory.has_value(),
                      .logical_bytes = contents.device_state.size()};
    std::vector<Blob> last;
    const auto write = [&](Part part, std::string_view what, const Source& source) -> Result<Index> {
      auto written = write_part(vault, new_packs, tuning, part, source, old ? &*old : nullptr);
      if (!written) return while_doing(what, written.error());
      std::ranges::copy(written->packs, std::back_inserter(head.packs));
      std::ranges::move(written->unstored, std::back_inserter(last));
      size.logical_bytes += written->logical_bytes;
      size.stored_bytes += written->stored_bytes;
      return std::move(written->index);
    };
    TRY(const Index disk, write(Part::kDisk, "disk", contents.disk));
    TRY(const Index memory, write(Part::kMemory, "memory", contents.memory));
    TRY(Blob manifest, seal_manifest(vault, name.id, head, disk, memory, contents.device_state));
    size.stored_bytes += manifest.content.size();
    last.push_back(std::move(manifest));
    TRY(catalog->add(name, last, began, undone));
    clean_up.dismiss();
    return size;
  }

  void discard(const StoredSnapshot& name, const Pins::Hold& packs) const {
    std::vector<std::string> names;
    for (const PackId& pack : packs.packs()) names.push_back(pack_name(name.tenant, pack));
    if (const auto removed = blobs->remove(names); !removed) {
      log::warning("the data of failed snapshot {} stays until the next collection: {}", name.id.text(),
                   removed.error().message);
    }
  }

  Result<std::unique_ptr<Reader>> open(const StoredSnapshot& name, Blobs& source) {
    TRY(check_tenant(name.tenant));
    const auto missing = [] { return fail(Code::kNotFound, "its manifest is missing"); };
    auto vault = keys.open(name.tenant);
    if (!vault && !is_outage(vault.error())) {
      TRY(const bool exists, catalog->contains(name));
      if (!exists) return missing();
      vault = keys.open(name.tenant);  // The tenant's first save may just have made both.
    }
    if (!vault) return Failure{vault.error()};
    vault->blobs = &source;
    auto hold = std::make_unique<Pins::Hold>(pins);
    auto manifest = catalog->open(*vault, name.id, *hold);
    if (!manifest) return manifest.error().code == Code::kNotFound ? missing() : Failure{manifest.error()};
    return make_reader(*std::move(vault), name.id, *std::move(manifest), std::move(hold), tuning);
  }

  Result<> remove(const StoredSnapshot& name) {
    TRY(check_tenant(name.tenant));
    return catalog->remove(name);
  }

  const std::shared_ptr<Blobs> blobs;
  const Tuning tuning;
  Keys keys;
  Pins pins;
  const std::unique_ptr<Catalog> catalog =
      tuning.is_shared ? make_shared_catalog(*blobs, keys, tuning) : make_local_catalog(*blobs, keys, pins);
};

Store::Store(std::shared_ptr<Blobs> blobs, std::string master_key, Tuning tuning)
    : state_{std::make_unique<State>(std::move(blobs), std::move(master_key), tuning)} {}

Store::~Store() = default;

Result<SnapshotSize> Store::save(const StoredSnapshot& name, const Contents& contents,
                                 std::optional<SnapshotId> like) {
  return naming(name.id, state_->save(name, contents, like));
}

Result<std::unique_ptr<Reader>> Store::open(const StoredSnapshot& name) {
  return naming(name.id, state_->open(name, *state_->blobs));
}

Result<std::unique_ptr<Reader>> Store::open_uncached(const StoredSnapshot& name) {
  return naming(name.id, state_->open(name, state_->blobs->uncached()));
}

Result<> Store::remove(const StoredSnapshot& name) { return naming(name.id, state_->remove(name)); }

Result<uint64_t> Store::collect() { return state_->catalog->collect(); }

Result<std::vector<StoredSnapshot>> Store::list() { return state_->catalog->list(); }

Result<Dependencies> Store::dependencies() { return state_->catalog->dependencies(); }

Result<std::map<TenantId, uint64_t>> Store::stored_bytes() {
  std::map<TenantId, uint64_t> totals;
  const auto add_up = [&](std::string_view folder, auto parse) -> Result<> {
    TRY(const auto blobs, state_->blobs->describe(folder));
    for (const BlobInfo& blob : blobs) {
      if (const auto owned = parse(blob.name)) totals[owned->tenant] += blob.size;
    }
    return {};
  };
  TRY(add_up(kManifests, parse_manifest_name));
  TRY(add_up(kPacks, parse_pack_name));
  return totals;
}

}  // namespace airlock::snapshot
