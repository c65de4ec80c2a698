// Each tenant's key, which is stored wrapped under the master key.
#pragma once

#include <mutex>
#include <optional>

#include "model/tenant.h"
#include "snapshot/blobs.h"
#include "snapshot/box.h"

namespace airlock::snapshot {

// All that is needed to read and write one tenant's blobs.
struct Vault {
  Blobs* blobs = nullptr;
  TenantId tenant;
  Key key{};
  bool is_shared = false;  // As in Tuning.
};

// The blobs could not be reached, which says nothing about what they hold.
inline bool is_outage(const Error& error) { return error.code == Code::kUnavailable; }

// Keeps no tenant's key in memory: a save or a check that succeeds must also hold for the next process.
class Keys {
 public:
  Keys(Blobs& blobs, std::string master, bool is_shared = false)
      : blobs_{blobs}, master_{std::move(master)}, is_shared_{is_shared} {}

  // Never gives kNotFound.
  Result<Vault> open(const TenantId& tenant) const;

  // Makes no key for a tenant that has snapshots, nor under a wrong master key.
  Result<Vault> open_or_make(const TenantId& tenant);

  // Fails if there are intact keys, and the master key opens none of them.
  Result<> check_master() const;

  // Nothing if the tenant's blob is intact, and was stored under another master key.
  Result<std::optional<Key>> try_open(const TenantId& tenant) const;

  // The content of a blob that holds `key` under this master key.
  std::string wrap(const TenantId& tenant, const Key& key) const;

 private:
  Result<std::optional<std::string>> fetch(const TenantId& tenant) const;
  Result<std::optional<Key>> unwrap(const TenantId& tenant, std::string_view blob) const;
  Result<Vault> vault_of(const TenantId& tenant, const std::optional<Key>& key) const;
  Result<> check_master_size() const;

  Blobs& blobs_;
  const std::string master_;
  const bool is_shared_;
  std::mutex making_;
};

}  // namespace airlock::snapshot
