// Bases: guests that were booted once, so that every create can be a restore.
//
//   DIGEST/                      a guest's memory, device state and disk; named after the memory
//   recipe-IMAGES-LAYER-DIGEST   a link to the base for one set of images, release, size, VMM and CPU
//
// A change of any of those simply leads to another recipe. But no boot gives the same memory twice, so a base
// stays for as long as a VM or a snapshot depends on it.
//
// With a bucket it stays there (see bucket_bases.h), and this directory is a cache. The nodes then agree on
// where each recipe leads, which is the work of bases_shared.cc.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "node/cache.h"
#include "node/kind.h"
#include "node/layers.h"

namespace airlock::node {

struct Base {
  std::string digest() const { return directory.filename(); }
  Path memory() const { return directory / "memory"; }
  Path state() const { return directory / "state"; }
  Path disk() const { return directory / "disk"; }

  // These two are written only with a bucket: the guest's Record, and the digest of its release.
  Path record() const { return directory / "record"; }
  Path release() const { return directory / "release"; }

  // Makes its files read-only and durable, and gives the digest of its memory. Blocks.
  Result<std::string> seal() const;

  Path directory;
};

// The same for equal content, wherever the file has its holes. Blocks.
Result<std::string> digest_of_memory(const Path& file);

class Bases {
 public:
  using Pin = std::shared_ptr<const Base>;  // The base stays while this is held.

  // The digests that the snapshots on this machine's own disk depend on. Blocks.
  using Needed = std::function<Result<std::set<std::string>>()>;

  // Any size of any release may be asked for, and each costs a base. Beyond this much in bases that nothing
  // depends on, those that were used longest ago go.
  static constexpr uint64_t kMostIdleBytes = 8 * kGiB;

  Bases(const Context& context, Path directory, Layers& layers, Needed needed);

  // Of a guest of this kind.
  Task<Result<snapshot::Description>> describe(const Kind& kind);

  // Boots a guest of this kind unless that has been done, here or by another node. Calls for one kind share a
  // boot, and those for others do not wait for it. `output` gets what a release's startup prints.
  Task<Result<Pin>> get(Kind kind, Node::Output output = {});

  // For a base that failed to restore: the next get() boots again.
  Task<Result<>> forget(Resources size);

  Pin pin(const std::string& digest);

  // For a restore of `tenant`'s `snapshot`: makes sure that its base is here and whole. kConflict if it
  // cannot be had at all.
  Task<Result<>> provide(Pin base, TenantId tenant, snapshot::Description snapshot);

  // Reads and checks the copy of that base that lasts.
  Task<Result<>> verify_stored(TenantId tenant, snapshot::Description snapshot);

  // After a get(): makes sure that the bucket has a base of this kind, which later calls of get() then give.
  // It asks the bucket about once a day, and that keeps the base there. Does nothing without a bucket.
  Task<Result<>> share(Kind kind);
  Task<Result<>> share_all();

  std::vector<std::string> cached_templates() const;  // See LocalNode.

  // Removes the recipes of the releases that have this layer. Whether there were any.
  Task<Result<bool>> forget(SnapshotId layer);

  // Of the bases that nothing depends on, removes those that no recipe leads to, and those beyond `budget`.
  Task<Result<>> evict(uint64_t budget = kMostIdleBytes);

 private:
  // The calls that want one recipe's base, or to fetch one base.
  struct Queue {
    Mutex turn;
    std::optional<Error> failure;
  };

  // With a bucket: a recipe that this server has used.
  struct Use {
    Kind kind;
    std::optional<Time> shared_at;
    bool is_apart = false;  // The other nodes' base did not run here.
  };

  // With a bucket: what a base's record and release say.
  struct Label {
    std::optional<SnapshotId> layer;
    std::string release;
    std::filesystem::file_time_type used_at;
  };

  std::string recipes_of(std::string_view layer) const;  // How their names begin.
  Path recipe_for(const Kind& kind) const;
  std::shared_ptr<Queue> queue_for(const Path& path);
  Task<Pin> find(const Path& recipe);
  Task<Result<>> make_room();
  Task<Result<>> link(const Path& recipe, const std::string& digest);
  Task<Result<Pin>> make(const Kind& kind, Node::Output output);
  Task<Result<>> boot_and_capture(const Kind& kind, Base draft, Node::Output output);

  // Checks the memory against its digest, unless this server has already and `again` is false.
  Task<Result<>> verify(Pin base, bool again);

  // In bases_shared.cc.
  Task<Result<Pin>> get_shared(const Kind& kind, Node::Output output);
  Task<Result<Pin>> agree(const Kind& kind, Pin own);
  Task<Result<Pin>> take_theirs(const Kind& kind, const TenantId& owner, const std::string& digest);
  Task<Result<>> fetch_unless_whole(Pin base, TenantId owner);
  Task<Result<>> label(const Kind& kind, Pin base);
  Task<> recall_description(const Kind& kind);
  Task<std::set<std::string>> read_labels(const std::vector<Cached>& bases);  // Gives those still of use.

  const Context& context_;
  Path directory_;
  std::string prefix_;  // Of the recipes for today's images.
  Layers& layers_;
  Needed needed_;
  std::map<Path, std::string> known_;  // What the recipes say.
  std::map<Path, std::weak_ptr<Queue>> queues_;
  std::map<std::string, std::weak_ptr<const Base>> pinned_;
  std::set<std::string> verified_;
  std::map<Path, Use> uses_;
  std::map<std::string, Label> labels_;
  Mutex changing_;  // The directory. Never held during a boot.
  Mutex verifying_;
};

}  // namespace airlock::node
