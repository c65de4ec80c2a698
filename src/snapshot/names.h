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
inline constexpr std::string_view kTombstones = "removed/";
inline constexpr std::string_view kProbes = "probes/";

struct StoredPack {
  TenantId tenant;
  PackId id;
};

// Fails unless it is a name as Blob has them, or else "FOLDER/" and any text.
Result<std::string> folder_of(std::string_view name, bool is_prefix = false);

std::string key_name(const TenantId& tenant);
std::string manifest_prefix(const TenantId& tenant);
std::string manifest_name(const StoredSnapshot& snapshot);
std::string pack_name(const TenantId& tenant, const PackId& pack);
std::string tombstone_name(const StoredSnapshot& snapshot, const Uuid& removal);
std::string new_probe_name();

// Each gives nothing for a name that the store would not have made.
std::optional<TenantId> parse_key_name(std::string_view name);
std::optional<StoredSnapshot> parse_manifest_name(std::string_view name);
std::optional<StoredSnapshot> parse_tombstone_name(std::string_view name);
std::optional<StoredPack> parse_pack_name(std::string_view name);

}  // namespace airlock::snapshot
