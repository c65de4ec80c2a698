// Bases: guests that were booted once, so that every create can be a restore.
//
// A base is a directory with the guest's memory, device state and disk. Its name is a digest of all that
// went into it, so a change of VMM, CPU, kernel, agent or template simply leads to another. It gets that name
// only once it is whole and durable, and never changes after.
#pragma once

#include <map>
#include <memory>

#include "base/clock.h"
#include "base/loop.h"
#include "image/images.h"
#include "vmm/vmm.h"

namespace airlock::node {

struct Base {
  vmm::Snapshot snapshot() const { return {.memory = directory / "memory", .state = directory / "state"}; }
  Path disk() const { return directory / "disk"; }

  Path directory;
};

class Bases {
 public:
  // Any size may be asked for, and each costs a base. Beyond this many that no VM uses, the oldest go.
  static constexpr size_t kMostIdle = 8;

  struct Settings {
    Path directory;
    Path images_directory;
    image::Images images;
    Duration boot_limit = 180s;
  };

  Bases(Settings settings, vmm::Vmm& vmm, Clock& clock, Workers& workers)
      : settings_{std::move(settings)}, vmm_{vmm}, clock_{clock}, workers_{workers} {}

  // Boots a guest of this size unless that has been done. The base stays while the pointer is held.
  Task<Result<std::shared_ptr<const Base>>> get(Resources size);

  // For a base that failed to restore: the next get() boots again.
  Task<Result<>> discard(Resources size);

  vmm::Machine machine(SandboxId id, Resources size, Path disk) const;

 private:
  std::string name_for(Resources size) const;
  std::shared_ptr<const Base> pin(const std::string& name);
  Task<Result<>> make(Resources size, Path directory);
  Task<Result<>> boot_and_capture(Resources size, Base draft);
  Task<Result<>> evict();
  Task<Result<>> remove(std::string name);

  Settings settings_;
  vmm::Vmm& vmm_;
  Clock& clock_;
  Workers& workers_;
  std::map<std::string, std::weak_ptr<const Base>> pinned_;
  std::string evicting_;
  Mutex changing_;  // One boot at a time, so creates of one new size share it.
};

}  // namespace airlock::node
