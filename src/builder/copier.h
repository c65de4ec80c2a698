// Copies files and directories into a tree, as a Dockerfile's COPY does.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>

#include "builder/placer.h"

namespace airlock::builder {

class Copier {
 public:
  struct Options {
    std::optional<Owner> owner;  // These two in place of the sources' own.
    std::optional<mode_t> mode;

    // The sources are about to be removed, so their files can be given further names instead of being copied.
    bool takes_files = false;
  };

  Copier(const Tree& tree, Options options) : tree_{tree}, options_{options}, placer_{tree, options.owner} {}

  // What `from` has at the real path `source` becomes the normal path `destination`. A directory is merged
  // with one that is there, or that a link there leads to, which keeps its own owner and mode. Nothing else
  // replaces a directory.
  Result<> copy(const Tree& from, const std::string& source, const std::string& destination);

  Result<> finish() { return placer_.finish(); }

 private:
  Result<> copy_entry(const Tree& from, Entry entry, const std::string& destination, bool is_top);
  Result<> copy_content(const std::string& source, const std::string& file);

  const Tree& tree_;
  Options options_;
  Placer placer_;
  std::unordered_set<std::string> taken_;  // A source that comes twice must give two files.
};

}  // namespace airlock::builder
