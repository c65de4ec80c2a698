#include "node/bases.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "node/guest_setup.h"
#include "node/sharing.h"

namespace airlock::node {
namespace {

constexpr std::string_view kRecipe = "recipe-";
constexpr uint64_t kRoomForABase = 256 * kMiB;

Result<> set_mode(const Path& file, mode_t mode) {
  if (::chmod(file.c_str(), mode) < 0) return errno_error("set the mode of {}", file.native());
  return {};
}

std::string prefix_for(const image::Images& images) {
  const std::string all = images.kernel.digest + images.initramfs.digest + images.base_layer.digest;
  return fmt::format("{}{:.16}-", kRecipe, sha256(all));
}

// Empty if the recipe leads nowhere.
std::string follow(const Path& recipe) {
  std::error_code missing;
  return touch(recipe) ? read_symlink(recipe, missing).filename() : "";
}

Result<> begin_draft(const Base& draft, Resources size) {
  TRY(make_directory(draft.directory, 0700));
  TRY(image::make_disk(draft.disk(), size.disk_mib));
  return set_mode(draft.disk(), vmm::kVmWritable);
}

Result<> write_capture(const vmm::Capture& capture, const Base& draft, Resources size) {
  TRY(replace_file(draft.state(), capture.state, 0444));
  TRY(const Fd memory, open_file(draft.memory(), O_WRONLY | O_CREAT | O_EXCL));
  if (::ftruncate(memory.get(), static_cast<off_t>(size.memory_mib * kMiB)) < 0)
    return errno_error("size a base");
  std::string buffer;
  for (const Extent& extent : capture.changed) {
    for (uint64_t offset = extent.offset; offset < extent.end(); offset += buffer.size()) {
      buffer.resize(std::min(extent.end() - offset, kMiB));
      TRY(capture.read(offset, buffer));
      TRY(write_sparsely(memory, offset, buffer));
    }
  }
  return {};
}

// The digests that recipes lead to. Removes the recipes whose bases have gone, and those of earlier images.
Result<std::set<std::string>> check_recipes(const Path& directory, std::string_view prefix) {
  TRY(const auto names, list_directory(directory));
  std::set<std::string> digests;
  for (const std::string& name : names) {
    if (!name.starts_with(kRecipe)) continue;
    if (!name.starts_with(prefix) || !file_exists(directory / name)) TRY(remove_tree(directory / name));
    std::error_code gone;
    digests.insert(read_symlink(directory / name, gone).filename());
  }
  return digests;
}

}  // namespace

Result<std::string> Base::seal() const {
  for (const Path& file : {memory(), disk()}) {
    TRY(set_mode(file, 0444));
    TRY(sync_path(file));
  }
  TRY(sync_path(directory));
  return digest_of_memory(memory());
}

// The digest of a list that has the offset and the digest of each mebibyte that is not all zeros.
Result<std::string> digest_of_memory(const Path& file) {
  TRY(const Fd memory, open_file(file, O_RDONLY));
  TRY(const Extents data, data_extents(memory));
  std::string list = fmt::format("{}\n", ::lseek(memory.get(), 0, SEEK_END));
  std::string block(kMiB, '\0');
  uint64_t offset = 0;
  for (const Extent& extent : data) {
    for (offset = std::max(offset, extent.offset / kMiB * kMiB); offset < extent.end(); offset += kMiB) {
      TRY(read_at(memory, offset, block));
      if (!is_zeros(block)) list += fmt::format("{} {}\n", offset, sha256(block));
    }
  }
  return sha256(list);
}

Bases::Bases(const Context& context, Path directory, Layers& layers, Needed needed)
    : context_{context},
      directory_{std::move(directory)},
      prefix_{prefix_for(context.images)},
      layers_{layers},
      needed_{std::move(needed)} {}

std::string Bases::recipes_of(std::string_view layer) const { return fmt::format("{}{}-", prefix_, layer); }

Path Bases::recipe_for(const Kind& kind) const {
  const std::string rest =
      fmt::format("{}\n{}\n{} {} {}\n{}\n{}", name_of(context_.vmm.identity().isolation),
                  context_.vmm.fingerprint(), kind.size.vcpu, kind.size.memory_mib, kind.size.disk_mib,
                  kind.digest(), kind.release ? kind.release->tenant.name : "");
  return directory_ / (recipes_of(kind.release ? kind.release->image.layer.text() : "base") + sha256(rest));
}

Task<Result<snapshot::Description>> Bases::describe(const Kind& kind) {
  if (!kind.release) co_return context_.describe(kind.size);
  if (context_.sharing != nullptr && !layers_.is_described(kind.release->layer())) {
    co_await recall_description(kind);
  }
  co_return co_await layers_.describe(kind.release->layer(), kind.size);
}

Bases::Pin Bases::pin(const std::string& digest) {
  Pin base = pinned_[digest].lock();
  if (!base) pinned_[digest] = base = std::make_shared<const Base>(directory_ / digest);
  return base;
}

std::shared_ptr<Bases::Queue> Bases::queue_for(const Path& path) {
  std::erase_if(queues_, [](const auto& entry) { return entry.second.expired(); });
  auto queue = queues_[path].lock();
  if (!queue || queue->failure) queues_[path] = queue = std::make_shared<Queue>();
  return queue;
}

Task<Result<Bases::Pin>> Bases::get(Kind kind, Node::Output output) {
  const Path recipe = recipe_for(kind);
  if (const auto known = known_.find(recipe); known != known_.end()) {
    Pin base = pin(known->second);
    if (co_await context_.workers.run([&] { return touch(base->directory); })) co_return base;
  }
  const auto queue = queue_for(recipe);
  const auto turn = co_await queue->turn.lock();
  // A startup may take minutes to fail, and those who have waited for it would each take as long again.
  if (queue->failure) co_return Failure{*queue->failure};

  Result<Pin> base;
  if (context_.sharing != nullptr) {
    base = co_await get_shared(kind, std::move(output));
  } else {
    base = co_await find(recipe);
    if (!*base) base = co_await make(kind, std::move(output));
  }
  if (base) known_[recipe] = (*base)->digest();
  if (!base) queue->failure = base.error();
  co_return base;
}

Task<Bases::Pin> Bases::find(const Path& recipe) {
  auto turn = co_await changing_.lock();
  const std::string digest = co_await context_.workers.run([&] { return follow(recipe); });
  if (digest.empty()) co_return nullptr;
  Pin base = pin(digest);
  turn.reset();
  // Guests might run on a damaged base, but no snapshot of theirs could be woken.
  const auto whole = co_await verify(base, /*again=*/false);
  if (!whole) log::warning("a template is booted again, because {}", whole.error().message);
  co_return whole ? base : nullptr;
}

Task<Result<>> Bases::make_room() {
  const auto check_room = [&] { return context_.disk.check_room(kRoomForABase); };
  const bool is_short = !co_await context_.workers.run(check_room);
  if (const auto evicted = co_await evict(is_short ? 0 : kMostIdleBytes); !evicted)
    log::warning("old bases are kept: {}", evicted.error().message);
  co_return co_await context_.workers.run(check_room);
}

// The caller holds `changing_`.
Task<Result<>> Bases::link(const Path& recipe, const std::string& digest) {
  co_return co_await context_.workers.run([&]() -> Result<> {
    TRY(remove_tree(recipe));
    if (::symlink(digest.c_str(), recipe.c_str()) < 0) return errno_error("link {}", recipe.native());
    return {};
  });
}

Task<Result<Bases::Pin>> Bases::make(const Kind& kind, Node::Output output) {
  CO_TRY(co_await make_room());
  const Scratch::Entry place = context_.scratch.take();
  const Base draft{.directory = *place};
  const Time began = context_.clock.now();
  CO_TRY(co_await context_.workers.run([&] { return begin_draft(draft, kind.size); }));
  if (auto captured = co_await boot_and_capture(kind, draft, std::move(output)); !captured) {
    co_return while_doing(kind.release ? "start the template" : "boot the guest", captured.error());
  }
  CO_TRY(const std::string digest, co_await context_.bulk.run([&] { return draft.seal(); }));
  const auto turn = co_await changing_.lock();
  CO_TRY(co_await context_.workers.run([&] { return rename_durably(draft.directory, directory_ / digest); }));
  CO_TRY(co_await link(recipe_for(kind), digest));
  verified_.insert(digest);
  log::debug("booted a base with {} vCPUs, {} MiB of memory and {} MiB of disk in {:.1f} s", kind.size.vcpu,
             kind.size.memory_mib, kind.size.disk_mib,
             std::chrono::duration<double>{context_.clock.now() - began}.count());
  co_return pin(digest);
}

Task<Result<>> Bases::boot_and_capture(const Kind& kind, Base draft, Node::Output output) {
  CO_TRY(const snapshot::Description description, co_await describe(kind));
  if (context_.sharing != nullptr) CO_TRY(co_await context_.sharing->provide_images(context_, description));
  const Scratch::Entry memory = context_.scratch.take();
  const SandboxRef life{.id = SandboxId::random()};
  vmm::Machine machine = context_.machine(life, description, draft.disk());
  Layers::Pin layer;
  std::unique_ptr<Gateway> gateway;
  if (kind.release) {
    CO_TRY(layer, co_await layers_.get(kind.release->layer()));
    machine.on_jailed = [&] {
      gateway = context_.gateway(life, Gateway::Origin::kStarted);
      return gateway->set_first_grant(kind.release->image.grant);
    };
  }
  CO_TRY(const auto vm, co_await context_.vmm.boot(machine, *memory));
  // A startup is a tenant's code, and must not outlast the disk's reserve.
  auto ready =
      co_await (kind.release ? first_of(ready_for_capture(*vm, context_.clock, kind.release->image.startup,
                                                          context_.egress_root(), std::move(output)),
                                        context_.disk.until_low())
                             : ready_for_capture(*vm, context_.clock));
  if (ready) ready = co_await vm->freeze();
  const auto captured = ready ? co_await vm->capture() : Failure{ready.error()};
  if (captured) {
    ready = co_await context_.bulk.run([&]() -> Result<> {
      TRY(context_.disk.check_room(total_length(captured->changed)));
      return write_capture(*captured, draft, kind.size);
    });
  }
  gateway.reset();
  co_await vm->stop();
  if (!captured) co_return Failure{vm->with_console(captured.error())};
  co_return ready;
}

Task<Result<>> Bases::evict(uint64_t budget) {
  const auto turn = co_await changing_.lock();
  // A base that is pinned at any time from here on keeps its entry, since a snapshot may come to depend on it
  // after the snapshots have been looked at.
  std::erase_if(pinned_, [](const auto& entry) { return entry.second.expired(); });
  CO_TRY(const auto needed, co_await context_.bulk.run(needed_));
  CO_TRY(auto useful, co_await context_.workers.run([&] { return check_recipes(directory_, prefix_); }));
  CO_TRY(auto idle, co_await context_.workers.run([&] { return newest_first(directory_); }));
  if (context_.sharing != nullptr) useful = co_await read_labels(idle);
  std::erase_if(
      idle, [&](const Cached& base) { return needed.contains(base.name) || pinned_.contains(base.name); });
  for (const std::string& name : surplus(idle, useful, budget)) {
    if (pinned_.contains(name)) continue;
    std::erase_if(known_, [&](const auto& entry) { return entry.second == name; });
    verified_.erase(name);
    labels_.erase(name);
    CO_TRY(co_await context_.bulk.run([&] { return context_.scratch.remove(directory_ / name); }));
  }
  co_return Result<>{};
}

Task<Result<>> Bases::forget(Resources size) {
  const auto turn = co_await changing_.lock();
  const Path recipe = recipe_for({.size = size});
  known_.erase(recipe);
  if (const auto use = uses_.find(recipe); use != uses_.end()) use->second.is_apart = true;
  co_return co_await context_.workers.run([&] { return remove_tree(recipe); });
}

Task<Result<bool>> Bases::forget(SnapshotId layer) {
  CO_TRY(auto names, co_await context_.workers.run([&] { return list_directory(directory_); }));
  std::erase_if(names, [prefix = recipes_of(layer.text())](const std::string& name) {
    return !name.starts_with(prefix);
  });
  for (const std::string& name : names) {
    known_.erase(directory_ / name);
    CO_TRY(co_await context_.workers.run([&] { return remove_tree(directory_ / name); }));
  }
  co_return !names.empty();
}

Task<Result<>> Bases::verify(Pin base, bool again) {
  if (!again && verified_.contains(base->digest())) co_return Result<>{};
  const auto turn = co_await verifying_.lock();
  if (!again && verified_.contains(base->digest())) co_return Result<>{};
  const auto digest = co_await context_.bulk.run([&] { return digest_of_memory(base->memory()); });
  if (digest && *digest == base->digest()) {
    verified_.insert(*digest);
    co_return Result<>{};
  }
  verified_.erase(base->digest());
  std::erase_if(known_, [&](const auto& entry) { return entry.second == base->digest(); });
  co_return fail(Code::kConflict, "its base {} {}", base->digest(),
                 digest ? "is damaged" : "cannot be read: " + digest.error().message);
}

}  // namespace airlock::node
