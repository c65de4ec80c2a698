#include "node/bases.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/defer.h"
#include "base/log.h"
#include "node/guest_setup.h"

namespace airlock::node {
namespace {

// A base that is being made or removed. Whatever has this name at the next boot is rubbish.
constexpr const char* kDraft = "draft";

Result<> set_mode(const Path& file, mode_t mode) {
  if (::chmod(file.c_str(), mode) < 0) return errno_error("set the mode of {}", file.native());
  return {};
}

// Whether the base is there. Its time then records this use, for eviction.
bool touch(const Path& directory) { return ::utimensat(AT_FDCWD, directory.c_str(), nullptr, 0) == 0; }

Result<> begin_draft(const Base& draft, Resources size) {
  TRY(remove_tree(draft.directory));
  TRY(make_directory(draft.directory, 0700));
  TRY(image::make_disk(draft.disk(), size.disk_mib));
  return set_mode(draft.disk(), vmm::kVmWritable);
}

Result<> publish(const Base& draft, const Path& directory) {
  for (const Path& file : {draft.snapshot().memory, draft.snapshot().state, draft.disk()}) {
    TRY(set_mode(file, 0444));
    TRY(sync_path(file));
  }
  TRY(sync_path(draft.directory));
  return rename_durably(draft.directory, directory);
}

// By way of a rename, so that a crash never leaves half a base under a good name.
Result<> remove_base(const Path& directory) {
  const Path draft = directory.parent_path() / kDraft;
  TRY(remove_tree(draft));
  TRY(rename_durably(directory, draft));
  return remove_tree(draft);
}

Result<std::vector<std::string>> newest_first(const Path& directory) {
  TRY(auto names, list_directory(directory));
  std::map<std::string, std::filesystem::file_time_type> used;
  std::error_code gone;
  for (const std::string& name : names) used[name] = last_write_time(directory / name, gone);
  std::ranges::sort(names, std::greater{}, [&](const std::string& name) { return used[name]; });
  return names;
}

}  // namespace

vmm::Machine Bases::machine(SandboxId id, Resources size, Path disk) const {
  return {.id = id,
          .resources = size,
          .kernel = image::blob_path(settings_.images_directory, settings_.images.kernel),
          .initramfs = image::blob_path(settings_.images_directory, settings_.images.initramfs),
          .layer = image::blob_path(settings_.images_directory, settings_.images.base_layer),
          .disk = std::move(disk)};
}

std::string Bases::name_for(Resources size) const {
  const image::Images& images = settings_.images;
  return sha256(fmt::format("{}\n{}\n{} {} {}\n{} {} {}", name_of(vmm_.identity().isolation),
                            vmm_.identity().fingerprint, images.kernel.digest, images.initramfs.digest,
                            images.base_layer.digest, size.vcpu, size.memory_mib, size.disk_mib));
}

std::shared_ptr<const Base> Bases::pin(const std::string& name) {
  std::erase_if(pinned_, [](const auto& entry) { return entry.second.expired(); });
  auto base = pinned_[name].lock();
  if (!base) pinned_[name] = base = std::make_shared<const Base>(settings_.directory / name);
  return base;
}

Task<Result<std::shared_ptr<const Base>>> Bases::get(Resources size) {
  const std::string name = name_for(size);
  auto base = pin(name);
  const auto exists = [&] { return touch(base->directory); };
  if (name != evicting_ && co_await workers_.run(exists)) co_return base;

  const auto turn = co_await changing_.lock();
  if (!co_await workers_.run(exists)) CO_TRY(co_await make(size, base->directory));
  co_return base;
}

Task<Result<>> Bases::make(Resources size, Path directory) {
  CO_TRY(co_await evict());
  const Base draft{.directory = settings_.directory / kDraft};
  const Time began = clock_.now();
  CO_TRY(co_await workers_.run([&] { return begin_draft(draft, size); }));
  if (auto captured = co_await boot_and_capture(size, draft); !captured) {
    std::ignore = co_await workers_.run([&] { return remove_tree(draft.directory); });
    co_return while_doing("boot the guest", captured.error());
  }
  CO_TRY(co_await workers_.run([&] { return publish(draft, directory); }));
  log::debug("booted a base with {} vCPUs, {} MiB of memory and {} MiB of disk in {:.1f} s", size.vcpu,
             size.memory_mib, size.disk_mib, std::chrono::duration<double>{clock_.now() - began}.count());
  co_return Result<>{};
}

Task<Result<>> Bases::boot_and_capture(Resources size, Base draft) {
  CO_TRY(const auto vm,
         co_await vmm_.boot(machine(SandboxId::random(), size, draft.disk()), draft.snapshot()));
  auto outcome = co_await with_deadline(clock_, settings_.boot_limit, "wait for the agent",
                                        ready_for_capture(*vm, clock_));
  if (outcome) outcome = co_await vm->freeze();
  if (outcome) outcome = co_await vm->capture();
  co_await vm->stop();
  if (!outcome) co_return Failure{vm->with_console(outcome.error())};
  co_return outcome;
}

Task<Result<>> Bases::evict() {
  CO_TRY(const auto names, co_await workers_.run([&] { return newest_first(settings_.directory); }));
  size_t idle = 0;
  for (const std::string& name : names) {
    if (name == kDraft || !pinned_[name].expired() || ++idle < kMostIdle) continue;
    CO_TRY(co_await remove(name));
  }
  co_return Result<>{};
}

Task<Result<>> Bases::discard(Resources size) {
  const auto turn = co_await changing_.lock();
  co_return co_await remove(name_for(size));
}

Task<Result<>> Bases::remove(std::string name) {
  evicting_ = name;
  const Defer done{[&] { evicting_.clear(); }};
  co_return co_await workers_.run([&] { return remove_base(settings_.directory / name); });
}

}  // namespace airlock::node
