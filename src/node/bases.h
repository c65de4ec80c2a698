// Bases: guests that were booted once, so that every create can be a restore.
//
//   DIGEST/          the guest's memory, device state and disk; named after the memory, and never changed
//   recipe-DIGEST    a link to the base for one size, VMM, CPU and set of images
//
// A change of any of those simply leads to another recipe. But no boot gives the same memory twice, so a base
// stays for as long as a VM or a snapshot depends on it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "node/context.h"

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

  // Any size may be asked for, and each costs a base. Beyond this many that nothing depends on, the oldest
  // go.
  static constexpr size_t kMostIdle = 8;

  Bases(const Context& context, Path directory, Needed needed)
      : context_{context}, directory_{std::move(directory)}, needed_{std::move(needed)} {}

  // Boots a guest of this size unless that has been done.
  Task<Result<Pin>> get(Resources size);

  // For a base that failed to restore: the next get() boots again.
  Task<Result<>> forget(Resources size);

  Pin pin(const std::string& digest);

  // Checks the memory against its digest, unless this server has already and `again` is false.
  Task<Result<>> verify(Pin base, bool again);

 private:
  Path recipe_for(Resources size) const;
  Task<Result<Pin>> make(Resources size);
  Task<Result<>> boot_and_capture(Resources size, Base draft);
  Task<Result<>> evict();

  const Context& context_;
  Path directory_;
  Needed needed_;
  std::map<Resources, std::string> known_;  // What the recipes say.
  std::map<std::string, std::weak_ptr<const Base>> pinned_;
  std::set<std::string> verified_;
  Mutex changing_;  // One boot at a time, so creates of one new size share it.
  Mutex verifying_;
};

}  // namespace airlock::node
