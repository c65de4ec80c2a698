#include "snapshot/keys.h"

#include "base/text.h"
#include "snapshot/names.h"
#include "snapshot/preamble.h"
#include "snapshot/store.h"

namespace airlock::snapshot {
namespace {

constexpr std::string_view kMagic = "AIRLOCKK";
constexpr size_t kBoxBytes = sizeof(Key) + kBoxOverhead;  // Random bytes do not compress.
constexpr size_t kBlobBytes = kPreambleBytes + kBoxBytes + sizeof(Key);

std::string key_of(const TenantId& tenant) { return "the key of tenant " + printable(tenant.name); }

// Needs no secret, and so tells a damaged blob from a wrong master key.
Key checksum(const TenantId& tenant, std::string_view blob) {
  return keyed_hash(kMagic, "checksum",
                    std::string{blob.substr(0, kPreambleBytes + kBoxBytes)} + tenant.name);
}

Key wrapping_key(std::string_view master, const TenantId& tenant, std::string_view blob) {
  return keyed_hash(master, "key", std::string{blob.substr(0, kPreambleBytes)} + tenant.name);
}

}  // namespace

Result<std::optional<Key>> Keys::try_open(const TenantId& tenant) const {
  TRY(check_master_size());
  TRY(const auto blob, fetch(tenant));
  if (!blob) return fail(Code::kInternal, "{} is missing", key_of(tenant));
  return unwrap(tenant, *blob);
}

std::string Keys::wrap(const TenantId& tenant, const Key& key) const {
  std::string blob = make_preamble(kMagic);
  Boxer{}.seal(wrapping_key(master_, tenant, blob), view_of(key), blob);
  put_field(blob, checksum(tenant, blob));
  return blob;
}

Result<Vault> Keys::open(const TenantId& tenant) const {
  TRY(const auto key, try_open(tenant));
  return vault_of(tenant, key);
}

Result<Vault> Keys::vault_of(const TenantId& tenant, const std::optional<Key>& key) const {
  if (!key) return fail(Code::kInternal, "wrong master key: {} was stored under another", key_of(tenant));
  return Vault{.blobs = &blobs_, .tenant = tenant, .key = *key, .is_shared = is_shared_};
}

Result<Vault> Keys::open_or_make(const TenantId& tenant) {
  TRY(check_master_size());
  // Keeps a save from using a key that is visible, but not yet durable. A bucket shows none such.
  std::unique_lock lock{making_, std::defer_lock};
  if (!is_shared_) lock.lock();
  TRY(const auto existing, fetch(tenant));
  if (existing) {
    TRY(const auto key, unwrap(tenant, *existing));
    return vault_of(tenant, key);
  }

  TRY(check_master());
  TRY(const auto manifests, blobs_.describe(manifest_prefix(tenant), 1));
  if (!manifests.empty()) {
    TRY(const auto made_meanwhile, fetch(tenant));
    if (made_meanwhile) return open(tenant);
    return fail(Code::kInternal, "{} is missing: put it back, or delete the tenant's snapshots",
                key_of(tenant));
  }
  Key key{};
  random_bytes(key.size()).copy(key.data(), key.size());
  const Blob blob{.name = key_name(tenant), .content = wrap(tenant, key)};
  if (auto put = blobs_.put({&blob, 1}); !put && put.error().code != Code::kAlreadyExists) {
    return Failure{put.error()};
  }
  return open(tenant);
}

Result<> Keys::check_master() const {
  TRY(check_master_size());
  bool refused = false;
  // The first key nearly always settles it, however many there are.
  for (const size_t most : {size_t{1}, SIZE_MAX}) {
    TRY(const auto listed, blobs_.describe(kKeys, most));
    for (const BlobInfo& info : listed) {
      const auto tenant = parse_key_name(info.name);
      if (!tenant) continue;
      TRY(const auto blob, fetch(*tenant));
      const auto key = unwrap(*tenant, blob.value_or(""));
      if (key && *key) return {};
      refused = refused || key.has_value();
    }
    if (listed.empty()) break;
  }
  if (refused) return fail(Code::kInternal, "wrong master key: the store's keys were stored under another");
  return {};
}

Result<std::optional<std::string>> Keys::fetch(const TenantId& tenant) const {
  std::string blob(kBlobBytes, '\0');
  const auto count = blobs_.get(key_name(tenant), 0, blob);
  if (!count && count.error().code == Code::kNotFound) return std::nullopt;
  if (!count) return while_doing(key_of(tenant), count.error());
  blob.resize(*count);
  return blob;
}

// Gives nothing if the blob is intact, and the master key is wrong.
Result<std::optional<Key>> Keys::unwrap(const TenantId& tenant, std::string_view blob) const {
  TRY(check_preamble(blob, kMagic, kBlobBytes, key_of(tenant)));
  if (!blob.ends_with(view_of(checksum(tenant, blob)))) {
    return fail(Code::kInternal, "{} is corrupt, or is another tenant's", key_of(tenant));
  }
  Boxer boxer;
  const auto content =
      boxer.open(wrapping_key(master_, tenant, blob), blob.substr(kPreambleBytes, kBoxBytes), sizeof(Key));
  Key key{};
  if (!content || !FieldReader{*content}.take(key)) return std::nullopt;
  return key;
}

Result<> Keys::check_master_size() const {
  if (master_.size() == kMasterKeyBytes) return {};
  return fail(Code::kInternal, "wrong master key: it has {} bytes, not {}", master_.size(), kMasterKeyBytes);
}

}  // namespace airlock::snapshot
