#include "node/layers.h"

#include <set>

#include "base/log.h"
#include "node/cache.h"
#include "node/snapshots.h"

namespace airlock::node {

struct Layers::Entry {
  ~Entry() { unpinned->notify_all(); }

  std::shared_ptr<Notifier> unpinned;
  Mutex changing;
};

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
  if (co_await context_.workers.run([&] { return touch(context_.layer_file(layer.id)); })) co_return held;

  if (const auto evicted = co_await evict(); !evicted) {
    log::warning("old layers are kept: {}", evicted.error().message);
  }
  auto written = co_await write_out(layer);
  if (!written && written.error().code == Code::kNoSpace && co_await evict(0)) {
    written = co_await write_out(layer);
  }
  if (!written) co_return while_doing("write out the template's layer", written.error());
  co_return held;
}

Task<Result<>> Layers::write_out(StoredSnapshot layer) {
  CO_TRY(const auto snapshot, co_await snapshots_.open(layer));
  const Scratch::Entry draft = context_.scratch.take();
  co_return co_await context_.bulk.run([&]() -> Result<> {
    TRY(snapshot->make_disk(*draft, 0444));
    TRY(sync_path(*draft));
    return rename_durably(*draft, context_.layer_file(layer.id));
  });
}

Task<bool> Layers::forget(StoredSnapshot layer) {
  if (described_.erase(layer) > 0) co_return true;
  co_return co_await context_.workers.run([&] { return file_exists(context_.layer_file(layer.id)); });
}

Task<Result<>> Layers::evict(uint64_t budget) {
  // The files first: each of them then had its snapshot before the snapshots are listed.
  CO_TRY(auto files, co_await context_.workers.run([&] { return newest_first(context_.layers_directory); }));
  CO_TRY(const auto snapshots, co_await snapshots_.list());
  std::set<std::string> stored;
  for (const StoredSnapshot& each : snapshots) stored.insert(each.id.text());

  std::erase_if(entries_, [](const auto& each) { return each.second.expired(); });
  std::erase_if(files, [&](const Cached& file) {
    const auto id = SnapshotId::parse(file.name);
    return !id || entries_.contains(*id);
  });
  for (const std::string& name : surplus(files, stored, budget)) {
    const auto held = entry(SnapshotId::parse(name).value());
    if (held.use_count() > 1) continue;  // It has found a user meanwhile.
    const auto turn = co_await held->changing.lock();
    CO_TRY(co_await context_.bulk.run(
        [&] { return context_.scratch.remove(context_.layers_directory / name); }));
  }
  co_return Result<>{};
}

}  // namespace airlock::node
