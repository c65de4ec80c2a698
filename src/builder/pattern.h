// The sources of a copy.
#pragma once

#include <string>
#include <vector>

#include "builder/tree.h"

namespace airlock::builder {

struct Match {
  std::string path;  // Normal.
  std::string real;  // Where it leads; or the link itself, if that dangles.
};

inline constexpr size_t kMostAlternatives = 1024;  // That the braces of one source stand for.

// Each source is a path from the top of `tree`, or else a pattern: `*`, `?`, `[a-z]` and a shell's `!(a|b)`,
// `@(a|b)` and `+(a|b)` within a name, `**` for any number of directories, and `{a,b/c}`. The matches are in
// the order of their sources, and then by name. One that is inside an earlier match of its source is left
// out. A source without any is kNotFound.
Result<std::vector<Match>> find_matches(const Tree& tree, const std::vector<std::string>& sources);

}  // namespace airlock::builder
