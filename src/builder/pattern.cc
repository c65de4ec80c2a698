#include "builder/pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"

namespace airlock::builder {
namespace {

using Parts = std::span<const std::string_view>;

// {a,b} as fnmatch spells it.
std::string with_alternatives(std::string_view pattern) {
  std::string spelled;
  int depth = 0;
  for (const char c : pattern) {
    if (c == '{') {
      ++depth;
      spelled += "@(";
    } else if (depth > 0 && c == '}') {
      --depth;
      spelled += ')';
    } else {
      spelled += depth > 0 && c == ',' ? '|' : c;
    }
  }
  return spelled;
}

bool matches(std::string_view pattern, const std::string& name) {
  return ::fnmatch(std::string{pattern}.c_str(), name.c_str(), 0) == 0 ||
         (pattern.contains('{') &&
          ::fnmatch(with_alternatives(pattern).c_str(), name.c_str(), FNM_EXTMATCH) == 0);
}

// Adds what `parts` match below `path`.
Result<> search(const Tree& tree, const std::string& path, Parts parts, std::set<std::string>& found) {
  if (parts.empty() || (parts.size() == 1 && parts[0] == "**")) {
    found.insert(path);
    return {};
  }
  const auto real = tree.resolve(path);
  if (!real || tree.type_of(*real) != S_IFDIR) return {};
  if (tree.type_of(join(*real, parts[0])) != 0)
    return search(tree, join(path, parts[0]), parts.subspan(1), found);

  const bool is_any_depth = parts[0] == "**";
  if (is_any_depth) TRY(search(tree, path, parts.subspan(1), found));
  TRY(const auto names, list_directory(tree.at(*real)));
  for (const std::string& name : names) {
    // Links are not followed to any depth, since they may go round.
    if (is_any_depth ? tree.type_of(join(*real, name)) == S_IFDIR : matches(parts[0], name)) {
      TRY(search(tree, join(path, name), parts.subspan(is_any_depth ? 0 : 1), found));
    }
  }
  return {};
}

bool has_parent_in(std::string_view path, const std::set<std::string>& paths) {
  return !path.empty() &&
         (paths.contains(std::string{parent_of(path)}) || has_parent_in(parent_of(path), paths));
}

Result<Match> locate(const Tree& tree, const std::string& path) {
  if (auto real = tree.resolve(path); real && tree.type_of(*real) != 0) return Match{path, *std::move(real)};
  TRY(const std::string parent, tree.resolve(parent_of(path)));
  return Match{path, join(parent, name_of(path))};
}

}  // namespace

Result<std::vector<Match>> find_matches(const Tree& tree, const std::vector<std::string>& sources) {
  std::vector<Match> all;
  for (const std::string& source : sources) {
    const std::string pattern = normal(source);
    std::set<std::string> found;
    TRY(search(tree, "", pattern.empty() ? std::vector<std::string_view>{} : split(pattern, '/'), found));
    if (found.empty()) return fail(Code::kNotFound, "nothing matches the source {}", source);
    for (const std::string& path : found) {
      if (has_parent_in(path, found)) continue;
      TRY(Match match, locate(tree, path));
      all.push_back(std::move(match));
    }
  }
  return all;
}

}  // namespace airlock::builder
