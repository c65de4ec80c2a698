#include "snapshot/names.h"

#include "base/crypto.h"

namespace airlock::snapshot {
namespace {

std::optional<TenantId> parse_tenant(std::string_view name, std::string_view folder) {
  if (!name.starts_with(folder)) return std::nullopt;
  auto tenant = from_hex(name.substr(folder.size()));
  if (!tenant || tenant->empty() || tenant->size() > kMostTenantBytes) return std::nullopt;
  return TenantId{*std::move(tenant)};
}

}  // namespace

std::string key_name(const TenantId& tenant) { return std::string{kKeys} + to_hex(tenant.name); }

std::string manifest_prefix(const TenantId& tenant) {
  return fmt::format("{}{}.", kManifests, to_hex(tenant.name));
}

std::string manifest_name(const StoredSnapshot& snapshot) {
  return manifest_prefix(snapshot.tenant) + snapshot.id.text();
}

std::string pack_name(const TenantId& tenant, const PackId& pack) {
  return fmt::format("{}{}.{}", kPacks, to_hex(tenant.name), pack.hex());
}

std::optional<TenantId> parse_key_name(std::string_view name) { return parse_tenant(name, kKeys); }

std::optional<StoredSnapshot> parse_manifest_name(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  auto tenant = parse_tenant(name.substr(0, dot), kManifests);
  const auto id = SnapshotId::parse(name.substr(dot + 1));
  if (!tenant || !id) return std::nullopt;
  return StoredSnapshot{*std::move(tenant), *id};
}

std::optional<StoredPack> parse_pack_name(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  auto tenant = parse_tenant(name.substr(0, dot), kPacks);
  const auto id = PackId::parse_hex(name.substr(dot + 1));
  if (!tenant || !id) return std::nullopt;
  return StoredPack{*std::move(tenant), *id};
}

}  // namespace airlock::snapshot
