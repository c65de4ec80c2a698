// Files that nothing depends on once the server has gone: drafts, merged memory, and what is being removed.
//
// Whatever has a name anywhere else is whole, because it gets there, and leaves, by a rename.
#pragma once

#include <memory>

#include "base/files.h"
#include "base/loop.h"

namespace airlock::node {

// Must outlive its entries.
class Scratch {
 public:
  // A name that is not in use. When the last copy is dropped, whatever has that name is removed in the
  // background.
  using Entry = std::shared_ptr<const Path>;

  Scratch(const Executor& executor, Path directory, Workers& workers)
      : directory_{std::move(directory)}, workers_{workers}, removals_{executor} {}

  // Removes what an earlier server left.
  Task<Result<>> open();

  Entry take();

  // Removes a file or a tree from elsewhere, durably and all at once. Succeeds if it is missing. Blocks.
  Result<> remove(const Path& path) const;

  Task<> wait_for_removals() { return removals_.join(); }

 private:
  Path new_name() const;

  Path directory_;
  Workers& workers_;
  TaskGroup removals_;
};

}  // namespace airlock::node
