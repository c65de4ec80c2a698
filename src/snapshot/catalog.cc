#include "snapshot/catalog.h"

#include <ctime>

#include "base/log.h"
#include "snapshot/names.h"

namespace airlock::snapshot {

Needs Needs::of(const Head& head) {
  Needs needs;
  for (const PackInfo& pack : head.packs) needs.packs.push_back(pack.id);
  if (const auto& memory = head.description.memory) {
    needs.base = memory->base;
    needs.vmm_build = memory->vmm.build;
  }
  return needs;
}

void Needs::add_to(Dependencies& all) const {
  if (!base.empty()) all.bases.insert(base);
  if (!vmm_build.empty()) all.vmm_builds.insert(vmm_build);
}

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

Result<std::vector<StoredSnapshot>> Catalog::list() const {
  TRY(const auto names, blobs_.list(kManifests));
  std::vector<StoredSnapshot> snapshots;
  for (const std::string& name : names) {
    if (auto snapshot = parse_manifest_name(name)) snapshots.push_back(*std::move(snapshot));
  }
  return snapshots;
}

Result<uint64_t> Catalog::remove_packs(const Garbage& garbage, const Unreadable& unreadable) const {
  for (const auto& [tenant, error] : unreadable) {
    log::warning("keeping all snapshot data of tenant {}: {}", tenant.name, error.message);
  }
  uint64_t freed = 0;
  for (const auto& [tenant, packs] : garbage) {
    if (unreadable.contains(tenant)) continue;
    const auto vault = keys_.open(tenant);
    if (!vault && is_outage(vault.error())) return Failure{vault.error()};
    if (!vault) continue;
    TRY(const uint64_t bytes, blobs_.remove(packs));
    freed += bytes;
  }
  return freed;
}

Duration time_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + Duration{now.tv_nsec};
}

}  // namespace airlock::snapshot
