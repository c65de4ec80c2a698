#include "snapshot/names.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::snapshot {
namespace {

std::optional<TenantId> parse_tenant(std::string_view name, std::string_view folder) {
  if (!name.starts_with(folder)) return std::nullopt;
  auto tenant = from_hex(name.substr(folder.size()));
  if (!tenant || tenant->empty() || tenant->size() > kMostTenantBytes) return std::nullopt;
  return TenantId{*std::move(tenant)};
}

bool is_plain(std::string_view word) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '_' || c == '-';
  };
  return !word.empty() && word.front() != '.' && std::ranges::all_of(word, allowed);
}

std::optional<StoredSnapshot> parse_snapshot(std::string_view name, std::string_view folder) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  auto tenant = parse_tenant(name.substr(0, dot), folder);
  const auto id = SnapshotId::parse(name.substr(dot + 1));
  if (!tenant || !id) return std::nullopt;
  return StoredSnapshot{*std::move(tenant), *id};
}

}  // namespace

Result<std::string> folder_of(std::string_view name, bool is_prefix) {
  const size_t slash = name.find('/');
  if (slash != std::string_view::npos && is_plain(name.substr(0, slash)) &&
      (is_prefix || is_plain(name.substr(slash + 1)))) {
    return std::string{name.substr(0, slash)};
  }
  return fail(Code::kInvalid, "\"{}\" is not the name of a blob", printable(name));
}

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

std::string tombstone_name(const StoredSnapshot& snapshot, const Uuid& removal) {
  return fmt::format("{}{}.{}.{}", kTombstones, to_hex(snapshot.tenant.name), snapshot.id.text(),
                     removal.hex());
}

std::string new_probe_name() { return std::string{kProbes} + Uuid::random().hex(); }

std::optional<TenantId> parse_key_name(std::string_view name) { return parse_tenant(name, kKeys); }

std::optional<StoredSnapshot> parse_manifest_name(std::string_view name) {
  return parse_snapshot(name, kManifests);
}

std::optional<StoredSnapshot> parse_tombstone_name(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || !Uuid::parse_hex(name.substr(dot + 1))) return std::nullopt;
  return parse_snapshot(name.substr(0, dot), kTombstones);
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
