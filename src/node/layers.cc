#include "node/layers.h"

#include <unistd.h>

#include "base/crypto.h"
#include "base/log.h"
#include "node/cache.h"
#include "node/sharing.h"
#include "node/snapshots.h"

namespace airlock::node {
namespace {

constexpr const char* kOwner = ".owner";

Result<std::map<SnapshotId, TenantId>> read_owners(const Path& directory) {
  TRY(const auto names, list_directory(directory));
  std::map<SnapshotId, TenantId> owners;
  for (const std::string& name : names) {
    const Path link = directory / name;
    if (link.extension() != kOwner) continue;
    std::error_code no_link;
    const auto id = SnapshotId::parse(link.stem().native());
    const auto tenant = from_hex(read_symlink(link, no_link).native());
    if (id && tenant && !tenant->empty() && file_exists(directory / link.stem())) {
      owners[*id] = {*tenant};
    } else {
      TRY(remove_tree(link));
    }
  }
  return owners;
}

}  // namespace

struct Layers::Entry {
  ~Entry() { unpinned->notify_all(); }

  std::shared_ptr<Notifier> unpinned;
  Mutex changing;
};

Task<Result<>> Layers::open() {
  if (context_.sharing == nullptr) co_return Result<>{};
  CO_TRY(owners_, co_await context_.workers.run([&] { return read_owners(context_.layers_directory); }));
  co_return Result<>{};
}

Task<Result<>> Layers::note_owner(StoredSnapshot layer) {
  if (context_.sharing == nullptr || has(layer.id)) co_return Result<>{};
  CO_TRY(co_await context_.workers.run([&]() -> Result<> {
    const Path link = context_.layer_file(layer.id) += kOwner;
    if (::symlink(to_hex(layer.tenant.name).c_str(), link.c_str()) == 0 || errno == EEXIST) return {};
    return errno_error("link {}", link.native());
  }));
  owners_[layer.id] = layer.tenant;
  co_return Result<>{};
}

Task<Result<>> Layers::forget_owner(SnapshotId id) {
  if (owners_.erase(id) == 0) co_return Result<>{};
  co_return co_await context_.workers.run([&] { return remove_tree(context_.layer_file(id) += kOwner); });
}

Task<Result<std::vector<StoredSnapshot>>> Layers::find_removed() {
  const auto owners = owners_;
  std::vector<StoredSnapshot> removed;
  for (const auto& [id, tenant] : owners) {
    const StoredSnapshot layer{.tenant = tenant, .id = id};
    CO_TRY(const bool is_there, co_await context_.lookups.run([&] { return context_.sharing->has(layer); }));
    if (!is_there) removed.push_back(layer);
  }
  co_return removed;
}

// A bucket may hold too many to list, or be out of reach.
Task<Result<std::set<std::string>>> Layers::names_of_stored() {
  std::set<std::string> names;
  for (const auto& [id, tenant] : owners_) names.insert(id.text());
  if (context_.sharing != nullptr) co_return names;
  CO_TRY(const auto snapshots, co_await snapshots_.list());
  for (const StoredSnapshot& each : snapshots) names.insert(each.id.text());
  co_return names;
}

std::shared_ptr<Layers::Entry> Layers::entry(SnapshotId id) {
  auto held = entries_[id].lock();
  if (!held) entries_[id] = held = std::make_shared<Entry>(unpinned_);
  return held;
}

Layers::Pin Layers::pin(SnapshotId id) { return entry(id); }

Task<> Layers::wait_until_unpinned(SnapshotId id) {
  while (!entries_[id].expired()) co_await unpinned_->wait();
}

Task<Result<snapshot::Description>> Layers::describe(StoredSnapshot layer, Resources size) {
  if (!described_.contains(layer)) {
    CO_TRY(const auto snapshot, co_await snapshots_.open(layer));
    const snapshot::Description& built = snapshot->description();
    if (built.release) co_return fail(Code::kInvalid, "{} is no layer: it lies on another", layer.id.text());
    described_[layer] = context_.renewed(
        {.kernel = built.kernel, .initramfs = built.initramfs, .layer = built.layer, .release = layer.id});
  }
  snapshot::Description description = described_.at(layer);
  description.resources = size;
  co_return description;
}

Task<Result<Layers::Pin>> Layers::get(StoredSnapshot layer) {
  const auto held = entry(layer.id);
  const auto turn = co_await held->changing.lock();
  if (co_await context_.workers.run([&] { return touch(context_.layer_file(layer.id)); })) {
    CO_TRY(co_await note_owner(layer));
    co_return held;
  }

  if (const auto evicted = co_await evict(); !evicted) {
    log::warning("old layers are kept: {}", evicted.error().message);
  }
  auto written = co_await write_out(layer);
  if (!written && written.error().code == Code::kNoSpace && co_await evict(0)) {
    written = co_await write_out(layer);
  }
  if (!written) co_return while_doing("write out the template's layer", written.error());
  CO_TRY(co_await note_owner(layer));
  co_return held;
}

Task<Result<>> Layers::write_out(StoredSnapshot layer) {
  CO_TRY(const auto snapshot, co_await snapshots_.open(layer));
  const Scratch::Entry draft = context_.scratch.take();
  co_return co_await context_.transfers.run([&]() -> Result<> {
    TRY(snapshot->make_disk(*draft, 0444));
    TRY(sync_path(*draft));
    return rename_durably(*draft, context_.layer_file(layer.id));
  });
}

Task<bool> Layers::forget(StoredSnapshot layer) {
  std::ignore = co_await forget_owner(layer.id);  // A link that stays is found out at the next start.
  if (described_.erase(layer) > 0) co_return true;
  co_return co_await context_.workers.run([&] { return file_exists(context_.layer_file(layer.id)); });
}

Task<Result<>> Layers::evict(uint64_t budget) {
  // The files first: each of them then had its snapshot before the snapshots are listed.
  CO_TRY(auto files, co_await context_.workers.run([&] { return newest_first(context_.layers_directory); }));
  CO_TRY(const auto stored, co_await names_of_stored());

  std::erase_if(entries_, [](const auto& each) { return each.second.expired(); });
  std::erase_if(files, [&](const Cached& file) {
    const auto id = SnapshotId::parse(file.name);
    return !id || entries_.contains(*id);
  });
  for (const std::string& name : surplus(files, stored, budget)) {
    const SnapshotId id = SnapshotId::parse(name).value();
    const auto held = entry(id);
    if (held.use_count() > 1) continue;  // It has found a user meanwhile.
    const auto turn = co_await held->changing.lock();
    CO_TRY(co_await forget_owner(id));
    CO_TRY(co_await context_.bulk.run(
        [&] { return context_.scratch.remove(context_.layers_directory / name); }));
  }
  co_return Result<>{};
}

}  // namespace airlock::node
