#include "snapshot/rewrap.h"

#include "base/text.h"
#include "snapshot/keys.h"
#include "snapshot/names.h"

namespace airlock::snapshot {
namespace {

Result<std::vector<TenantId>> tenants_with_keys(Blobs& blobs) {
  TRY(const auto names, blobs.list(kKeys));
  std::vector<TenantId> tenants;
  for (const std::string& name : names) {
    if (auto tenant = parse_key_name(name)) tenants.push_back(*std::move(tenant));
  }
  return tenants;
}

}  // namespace

Result<std::map<std::string, Result<bool>>> try_keys(const Path& directory, const std::string& master) {
  TRY(const auto blobs, open_directory_blobs(directory));
  TRY(const auto tenants, tenants_with_keys(*blobs));
  const Keys keys{*blobs, master};
  std::map<std::string, Result<bool>> outcomes;
  for (const TenantId& tenant : tenants) {
    const auto key = keys.try_open(tenant);
    outcomes["the snapshots of tenant " + printable(tenant.name)] =
        key ? Result<bool>{key->has_value()} : Failure{key.error()};
  }
  return outcomes;
}

Result<> rewrap_keys(const Path& directory, const std::string& from, const std::string& to) {
  TRY(const auto blobs, open_directory_blobs(directory));
  TRY(const auto tenants, tenants_with_keys(*blobs));
  const Keys before{*blobs, from};
  const Keys after{*blobs, to};
  const Path draft = directory / ".drafts" / "key";
  for (const TenantId& tenant : tenants) {
    TRY(const auto key, before.try_open(tenant));
    if (!key) continue;
    TRY(replace_file(draft, after.wrap(tenant, *key), 0600));
    TRY(rename_durably(draft, directory / key_name(tenant)));
  }
  TRY(blobs->sweep());
  return sync_path(draft.parent_path());
}

}  // namespace airlock::snapshot
