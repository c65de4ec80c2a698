#include "node/bases.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "node/guest_setup.h"

namespace airlock::node {
namespace {

constexpr std::string_view kRecipe = "recipe-";
constexpr uint64_t kRoomForABase = 256 * kMiB;

Result<> set_mode(const Path& file, mode_t mode) {
  if (::chmod(file.c_str(), mode) < 0) return errno_error("set the mode of {}", file.native());
  return {};
}

// Whether the base is there. Its time then records this use, for eviction.
bool touch(const Path& directory) { return ::utimensat(AT_FDCWD, directory.c_str(), nullptr, 0) == 0; }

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

Result<std::string> publish(const Base& draft, const Path& recipe) {
  for (const Path& file : {draft.memory(), draft.disk()}) {
    TRY(set_mode(file, 0444));
    TRY(sync_path(file));
  }
  TRY(sync_path(draft.directory));
  TRY(std::string digest, digest_of_memory(draft.memory()));
  TRY(rename_durably(draft.directory, recipe.parent_path() / digest));
  TRY(remove_tree(recipe));
  if (::symlink(digest.c_str(), recipe.c_str()) < 0) return errno_error("link {}", recipe.native());
  return digest;
}

// Also removes the recipes whose bases have gone.
Result<std::vector<std::string>> newest_first(const Path& directory) {
  TRY(auto names, list_directory(directory));
  std::map<std::string, std::filesystem::file_time_type> used;
  for (const std::string& name : names) {
    std::error_code gone;
    used[name] = last_write_time(directory / name, gone);
    if (gone && name.starts_with(kRecipe)) TRY(remove_tree(directory / name));
  }
  std::erase_if(names, [](const std::string& name) { return name.starts_with(kRecipe); });
  std::ranges::sort(names, std::greater{}, [&](const std::string& name) { return used[name]; });
  return names;
}

}  // namespace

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

Path Bases::recipe_for(Resources size) const {
  const snapshot::Description made_of = context_.describe(size);
  return directory_ / std::string{kRecipe}.append(sha256(fmt::format(
                          "{}\n{}\n{} {} {}\n{} {} {}", name_of(context_.vmm.identity().isolation),
                          context_.vmm.fingerprint(), made_of.kernel, made_of.initramfs, made_of.layer,
                          size.vcpu, size.memory_mib, size.disk_mib)));
}

Bases::Pin Bases::pin(const std::string& digest) {
  Pin base = pinned_[digest].lock();
  if (!base) pinned_[digest] = base = std::make_shared<const Base>(directory_ / digest);
  return base;
}

Task<Result<Bases::Pin>> Bases::get(Resources size) {
  if (const auto known = known_.find(size); known != known_.end()) {
    Pin base = pin(known->second);
    if (co_await context_.workers.run([&] { return touch(base->directory); })) co_return base;
  }
  const auto turn = co_await changing_.lock();
  const std::string digest = co_await context_.workers.run([&] { return follow(recipe_for(size)); });
  Pin base = digest.empty() ? nullptr : pin(digest);
  // Guests might run on a damaged base, but no snapshot of theirs could be woken.
  if (const auto whole = base ? co_await verify(base, /*again=*/false) : Result<>{}; !whole) {
    log::warning("a template is booted again, because {}", whole.error().message);
    base.reset();
  }
  if (!base) {
    CO_TRY(base, co_await make(size));
  }
  known_[size] = base->digest();
  co_return base;
}

Task<Result<Bases::Pin>> Bases::make(Resources size) {
  if (const auto evicted = co_await evict(); !evicted)
    log::warning("old bases are kept: {}", evicted.error().message);
  const Scratch::Entry place = context_.scratch.take();
  const Base draft{.directory = *place};
  const Time began = context_.clock.now();
  CO_TRY(co_await context_.workers.run([&] { return context_.disk.check_room(kRoomForABase); }));
  CO_TRY(co_await context_.workers.run([&] { return begin_draft(draft, size); }));
  if (auto captured = co_await boot_and_capture(size, draft); !captured) {
    co_return while_doing("boot the guest", captured.error());
  }
  CO_TRY(const std::string digest,
         co_await context_.bulk.run([&] { return publish(draft, recipe_for(size)); }));
  verified_.insert(digest);
  log::debug("booted a base with {} vCPUs, {} MiB of memory and {} MiB of disk in {:.1f} s", size.vcpu,
             size.memory_mib, size.disk_mib,
             std::chrono::duration<double>{context_.clock.now() - began}.count());
  co_return pin(digest);
}

Task<Result<>> Bases::boot_and_capture(Resources size, Base draft) {
  const Scratch::Entry memory = context_.scratch.take();
  const vmm::Machine machine =
      context_.machine({.id = SandboxId::random()}, context_.describe(size), draft.disk());
  CO_TRY(const auto vm, co_await context_.vmm.boot(machine, *memory));
  auto ready = co_await ready_for_capture(*vm, context_.clock);
  if (ready) ready = co_await vm->freeze();
  const auto captured = ready ? co_await vm->capture() : Failure{ready.error()};
  if (captured) ready = co_await context_.bulk.run([&] { return write_capture(*captured, draft, size); });
  co_await vm->stop();
  if (!captured) co_return Failure{vm->with_console(captured.error())};
  co_return ready;
}

Task<Result<>> Bases::evict() {
  // A base that is pinned at any time from here on keeps its entry, since a snapshot may come to depend on it
  // after the snapshots have been looked at.
  std::erase_if(pinned_, [](const auto& entry) { return entry.second.expired(); });
  CO_TRY(const auto needed, co_await context_.bulk.run(needed_));
  CO_TRY(const auto names, co_await context_.workers.run([&] { return newest_first(directory_); }));
  size_t idle = 0;
  for (const std::string& name : names) {
    if (needed.contains(name) || pinned_.contains(name) || ++idle < kMostIdle) continue;
    std::erase_if(known_, [&](const auto& entry) { return entry.second == name; });
    CO_TRY(co_await context_.bulk.run([&] { return context_.scratch.remove(directory_ / name); }));
  }
  co_return Result<>{};
}

Task<Result<>> Bases::forget(Resources size) {
  const auto turn = co_await changing_.lock();
  known_.erase(size);
  co_return co_await context_.workers.run([&] { return remove_tree(recipe_for(size)); });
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
