// The root of the guest's writable disk, which the overlay hides: see model/disk_layout.h.
#pragma once

#include "builder/tree.h"
#include "model/run_defaults.h"

namespace airlock::builder {

class Disk {
 public:
  // Mounts it a second time, where no other process can see that, and makes it the working directory.
  static Result<Disk> enter();

  explicit Disk(Path top) : top_{std::move(top)} {}

  // Where an image is put together. It is made if it is missing.
  Result<Tree> draft() const;
  Path scratch() const { return top_ / "scratch"; }
  Tree upper() const;

  // The overlay that is mounted can no longer be written.
  Result<> adopt_draft() const;

  // Their user must be one that `root` can run commands as.
  Result<> write_defaults(const Tree& root, const RunDefaults& defaults) const;

  // Empties the journal, and stops every write from then on. Reads and syncs go on working.
  Result<> freeze() const;

 private:
  Path top_;
};

}  // namespace airlock::builder
