// Bases: guests that were booted once, so that every create can be a restore.
//
//   DIGEST/                      a guest's memory, device state and disk; named after the memory; never
//   changed recipe-IMAGES-LAYER-DIGEST   a link to the base for one set of images, `base` or release, size,
//   VMM and CPU
//
// A change of any of those simply leads to another recipe. But no boot gives the same memory twice, so a base
// stays for as long as a VM or a snapshot depends on it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "node/kind.h"
#include "node/layers.h"

namespace airlock::node {

struct Base {
  std::string digest() const { return directory.filename(); }
  Path memory() const { return directory / "memory"; }
  Path state() const { return directory / "state"; }
  Path disk() const { return directory / "disk"; }

  Path directory;
};

// The same for equal content, wherever the file has its holes. Blocks.
Result<std::string> digest_of_memory(const Path& file);

class Bases {
 public:
  using Pin = std::shared_ptr<const Base>;  // The base stays while this is held.

  // The digests that stored snapshots depend on. Blocks.
  using Needed = std::function<Result<std::set<std::string>>()>;

  // Any size of any release may be asked for, and each costs a base. Beyond this much in bases that nothing
  // depends on, those that were used longest ago go.
  static constexpr uint64_t kMostIdleBytes = 8 * kGiB;

  Bases(const Context& context, Path directory, Layers& layers, Needed needed);

  // Of a guest of this kind.
  Task<Result<snapshot::Description>> describe(const Kind& kind);

  // Boots a guest of this kind unless that has been done. Calls for one kind share a boot, and those for
  // others do not wait for it. `output` gets what a release's startup prints.
  Task<Result<Pin>> get(Kind kind, Node::Output output = {});

  // For a base that failed to restore: the next get() boots again.
  Task<Result<>> forget(Resources size);

  Pin pin(const std::string& digest);

  // Checks the memory against its digest, unless this server has already and `again` is false.
  Task<Result<>> verify(Pin base, bool again);

  // Removes the recipes of the releases that have this layer. Whether there were any.
  Task<Result<bool>> forget(SnapshotId layer);

  // Of the bases that nothing depends on, removes those that no recipe leads to, and those beyond `budget`.
  Task<Result<>> evict(uint64_t budget = kMostIdleBytes);

 private:
  // The calls that want one recipe's base.
  struct Queue {
    Mutex turn;
    std::optional<Error> failure;
  };

  std::string recipes_of(std::string_view layer) const;  // How their names begin.
  Path recipe_for(const Kind& kind) const;
  Task<Pin> find(const Path& recipe);
  Task<Result<Pin>> make(const Kind& kind, Node::Output output);
  Task<Result<>> boot_and_capture(const Kind& kind, Base draft, Node::Output output);

  const Context& context_;
  Path directory_;
  std::string prefix_;  // Of the recipes for today's images.
  Layers& layers_;
  Needed needed_;
  std::map<Path, std::string> known_;  // What the recipes say.
  std::map<Path, std::weak_ptr<Queue>> queues_;
  std::map<std::string, std::weak_ptr<const Base>> pinned_;
  std::set<std::string> verified_;
  Mutex changing_;  // The directory. Never held during a boot.
  Mutex verifying_;
};

}  // namespace airlock::node
