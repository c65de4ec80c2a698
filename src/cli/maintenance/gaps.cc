#include "cli/maintenance/gaps.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/maintenance/layout.h"
#include "cli/maintenance/survey.h"
#include "snapshot/manifest.h"
#include "snapshot/names.h"
#include "store/needs.h"

namespace airlock::cli::maintenance {
namespace {

constexpr size_t kMostLines = 1000;  // They go into the archive's last entry, which has a limit.
constexpr std::string_view kStore = "state/snapshots/";

bool has_blob(const Sources& sources, const std::string& name) {
  return sources.contains(std::string{kStore} + name);
}

std::set<TenantId> tenants_without_keys(const Sources& sources) {
  std::set<TenantId> tenants;
  for (const auto& [name, source] : sources) {
    if (!name.starts_with(kStore)) continue;
    const auto stored = snapshot::parse_manifest_name(name.substr(kStore.size()));
    if (stored && !has_blob(sources, snapshot::key_name(stored->tenant))) tenants.insert(stored->tenant);
  }
  return tenants;
}

// Empty if it lacks nothing. A manifest never changes, so the store's own serves, if it is still there.
std::string lack_of(const StoredSnapshot& content, const Sources& sources, const snapshot::Keys& keys) {
  if (!has_blob(sources, snapshot::manifest_name(content))) return "has no manifest";
  const auto vault = keys.open(content.tenant);
  if (!vault) return "has no key that the master key opens";
  const auto head = snapshot::read_head(*vault, content.id);
  if (!head) return head.error().code == Code::kNotFound ? "" : "has a manifest that cannot be read";
  const auto missing = std::ranges::count_if(head->packs, [&](const snapshot::PackInfo& pack) {
    return !has_blob(sources, snapshot::pack_name(content.tenant, pack.id));
  });
  return missing == 0 ? "" : fmt::format("lacks {} of its {} packs", missing, head->packs.size());
}

}  // namespace

Result<std::string> find_gaps(const Path& state, const Sources& sources, const std::string& master_key) {
  TRY(store::Database db, store::Database::open(sources.at(std::string{kStateEntry} + kDatabaseFile)));
  TRY(const auto stopped, store::needed_lives(db));
  TRY(const auto ready, store::needed_snapshots(db));
  TRY(const auto blobs, snapshot::open_directory_blobs(state / "snapshots"));
  const snapshot::Keys keys{*blobs, master_key};

  std::string lines;
  size_t count = 0;
  const auto note = [&](const std::string& line) {
    if (++count <= kMostLines) lines += printable(line) + '\n';
  };
  for (const TenantId& tenant : tenants_without_keys(sources))
    note(fmt::format("The tenant {} has snapshots, but their key is missing", tenant.name));
  for (const auto& [sandbox, generation] : stopped) {
    for (const char* const file : {"disk", "record"}) {
      if (!sources.contains(fmt::format("{}lives/{}.{}/{}", kStateEntry, sandbox, generation, file)))
        note(fmt::format("The stopped sandbox {} has no {}", sandbox, file));
    }
  }
  for (const auto& [id, content] : ready) {
    if (const std::string lack = lack_of(content, sources, keys); !lack.empty())
      note(fmt::format("The snapshot {} {}", id, lack));
  }
  if (count > kMostLines) lines += fmt::format("And {} more things are missing\n", count - kMostLines);
  return lines;
}

}  // namespace airlock::cli::maintenance
