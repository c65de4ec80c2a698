// Puts entries into a tree, in the place of whatever is there.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "builder/tree.h"

namespace airlock::builder {

class Placer {
 public:
  // Makes a regular file at a path of the system's where there is none.
  using Create = std::function<Result<>(const std::string& file)>;

  // `owner` gets the directories that are made only because something is to go into them.
  explicit Placer(Tree tree, std::optional<Owner> owner = {}) : tree_{std::move(tree)}, owner_{owner} {}

  // The real path for a normal one, whose parents are made if they are missing.
  Result<std::string> prepare(std::string_view path);

  // The same, for a directory that is made too.
  Result<std::string> make_directories(std::string_view path);

  // These two take real paths. A directory over a directory keeps what is in it.
  Result<> put(const std::string& path, const Entry& entry, const Create& create);
  Result<> remove(const std::string& path);

  // Gives directories their times, which what was put into them has changed.
  Result<> finish();

 private:
  Result<> make(const std::string& path, const Entry& entry, const Create& create);
  Result<> link(const std::string& path, std::string_view first);

  Tree tree_;
  std::optional<Owner> owner_;
  std::optional<std::pair<std::string, std::string>> last_parent_;  // As it was asked for, and its real path.
  std::vector<std::pair<std::string, timespec>> directory_times_;
};

}  // namespace airlock::builder
