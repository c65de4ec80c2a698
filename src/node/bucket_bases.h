// The bases in a bucket, and where the recipes lead.
//
//   base-manifests/, base-packs/   a copy of a base: a snapshot whose id is 10 bytes of its digest, and 6
//   random base-doomed/NAME               the copy with this manifest may go at any moment
//   base-uses/DIGEST.DAY           on that day a node had use for the base that begins so
//   recipe-manifests/              a snapshot with no data, named after a recipe, whose memory names its base
//
// No lock guards these. A collection dooms a copy, then looks at the snapshots, and removes the copy only if
// none needs it. A capture stores its snapshot, then looks for a copy that is not doomed, and makes another
// if there is none. So one of the two always sees the other. No name is used twice, and no doom is lifted.
#pragma once

#include <mutex>

#include "node/annex.h"
#include "node/bases.h"

namespace airlock::node {

// Whose key a guest's base is under: a release's base holds its tenant's data.
TenantId owner_of_base(const TenantId& tenant, const snapshot::Description& guest);

// Every call blocks, and may run beside any other.
class BucketBases {
 public:
  // A base that no snapshot needs goes once no node has had use for it for this long.
  static constexpr std::chrono::days kKeptUnused{7};

  // What a collection has to know of the tenants' snapshots.
  struct Tenants {
    std::function<Result<bool>(const StoredSnapshot&)> has;
    std::function<Result<std::set<std::string>>()> needed_bases;
  };

  BucketBases(const std::shared_ptr<snapshot::Blobs>& bucket, const std::string& master_key,
              snapshot::Tuning tuning)
      : copies_{bucket, "base", master_key, tuning}, recipes_{bucket, "recipe", master_key, tuning} {}

  // On return the bucket has `base`, and keeps it for every snapshot that was stored before the call. `guest`
  // describes a guest that came from it, with its memory.
  Result<> publish(const TenantId& owner, const Base& base, const snapshot::Description& guest, Time now);

  Result<> note_use(const std::string& digest, Time now);

  // Makes the directory of `draft`, whole, checked and durable. kConflict if the bucket has no whole copy.
  Result<> fetch(const TenantId& owner, const std::string& digest, const Base& draft, const DiskGuard& disk);

  // The digest that `recipe` leads to, or else nothing.
  Result<std::string> follow(const TenantId& owner, std::string_view recipe);

  // Makes it lead to the base of `guest`. False if it leads somewhere already.
  Result<bool> lead(const TenantId& owner, std::string_view recipe, const snapshot::Description& guest);
  Result<> forget(const TenantId& owner, std::string_view recipe);

  // Removes the bases that no snapshot needs and that are unused or have lost their release, and their
  // recipes.
  Result<> collect(const Tenants& tenants, Time now);

 private:
  Result<std::vector<StoredSnapshot>> list(std::string_view prefix);
  Result<> doom(const StoredSnapshot& copy);
  Result<> write_out(const StoredSnapshot& copy, const std::string& digest, const Base& draft,
                     const DiskGuard& disk);
  Result<std::set<std::string>> drop_old_uses(Time now);  // Gives the stems of the bases that have others.
  Result<std::vector<StoredSnapshot>> find_unwanted(const Tenants& tenants, Time now);
  Result<> drop_leftovers();

  Annex copies_;
  Annex recipes_;
  std::mutex collecting_;
  std::map<StoredSnapshot, std::optional<SnapshotId>> releases_;  // Of the copies that a collection has read.
};

}  // namespace airlock::node
