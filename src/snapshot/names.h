// What each blob is called. A tenant's name is spelled in hex, so it can be any text.
#pragma once

#include <optional>
#include <string>

#include "model/node.h"
#include "snapshot/records.h"

namespace airlock::snapshot {

inline constexpr size_t kMostTenantBytes = 100;  // So that every name fits in a file's.

inline constexpr std::string_view kKeys = "keys/";
inline constexpr std::string_view kManifests = "manifests/";
inline constexpr std::string_view kPacks = "packs/";

struct StoredPack {
  TenantId tenant;
  PackId id;
};

std::string key_name(const TenantId& tenant);
std::string manifest_prefix(const TenantId& tenant);
std::string manifest_name(const StoredSnapshot& snapshot);
std::string pack_name(const TenantId& tenant, const PackId& pack);

// Each gives nothing for a name that the store would not have made.
std::optional<TenantId> parse_key_name(std::string_view name);
std::optional<StoredSnapshot> parse_manifest_name(std::string_view name);
std::optional<StoredPack> parse_pack_name(std::string_view name);

}  // namespace airlock::snapshot
