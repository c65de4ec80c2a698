// A directory that is treated as the root of all paths, so that no path and no link leads out of it.
//
// A path is "normal" if it is relative, with no empty, "." or ".." part; the top itself is "". It is "real"
// if, besides, no part but the last is a symbolic link. Nothing else may change a tree while it is in use.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "builder/entry.h"

namespace airlock::builder {

// ".." stops at the top.
std::string normal(std::string_view path);

// For normal paths. Either side of a join may be empty.
std::string join(std::string_view directory, std::string_view rest);
std::string_view parent_of(std::string_view path);
std::string_view name_of(std::string_view path);
bool is_within(std::string_view path, std::string_view directory);

class Tree {
 public:
  // Gives whether to go on into a directory.
  using Visitor = std::function<Result<bool>(const Entry&)>;

  explicit Tree(const Path& top) : top_{(top / "").native()} {}

  // Follows every link, the last included. What does not exist is kept as it is written.
  Result<std::string> resolve(std::string_view path) const;

  // Only a regular file, after resolving.
  Result<Fd> open(std::string_view path) const;

  // The rest take real paths, and do not follow the last part.
  std::string at(std::string_view path) const { return top_ + std::string{path}; }  // For a system call.
  mode_t type_of(std::string_view path) const;                                      // 0 if there is nothing.
  Result<Entry> describe(std::string_view path) const;

  // `path` and all below it, parents first and by name. Sockets are left out.
  Result<> walk(std::string_view path, const Visitor& visit) const;

 private:
  Result<std::string> read_link(std::string_view path) const;

  std::string top_;  // Ends in '/'.
};

// An empty directory, which is removed with all in it when this is dropped.
class Scratch {
 public:
  static Result<Scratch> make(Path place);
  Scratch(Scratch&& other) noexcept : place_{std::exchange(other.place_, {})} {}
  ~Scratch();

  Tree tree() const { return Tree{place_}; }

 private:
  explicit Scratch(Path place) : place_{std::move(place)} {}

  Path place_;
};

}  // namespace airlock::builder
