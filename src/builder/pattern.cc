#include "builder/pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"

namespace airlock::builder {
namespace {

using Parts = std::span<const std::string_view>;

// The places of the first braces to open that hold a comma, and of their commas. Empty if there are none.
std::vector<size_t> outermost_choice(const std::string& pattern) {
  std::vector<size_t> first;
  std::vector<std::vector<size_t>> open;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    if (c == '\\') ++at;
    if (c == '{') open.push_back({at});
    if (open.empty() || (c != ',' && c != '}')) continue;
    std::vector<size_t>& marks = open.back();
    marks.push_back(at);
    if (c == ',') continue;
    if (marks.size() > 2 && (first.empty() || marks[0] < first[0])) first = marks;
    open.pop_back();
  }
  return first;
}

std::vector<std::string> alternatives_of(const std::string& pattern) {
  const std::vector<size_t> marks = outermost_choice(pattern);
  std::vector<std::string> all;
  for (size_t index = 1; index < marks.size(); ++index) {
    const size_t start = marks[index - 1] + 1;
    all.push_back(pattern.substr(0, marks[0]) + pattern.substr(start, marks[index] - start) +
                  pattern.substr(marks.back() + 1));
  }
  return all;
}

Result<std::set<std::string>> without_braces(const std::string& source) {
  std::set<std::string> plain;
  std::vector<std::string> ahead{source};
  for (size_t count = 0; !ahead.empty();) {
    const std::string pattern = std::move(ahead.back());
    ahead.pop_back();
    const std::vector<std::string> alternatives = alternatives_of(pattern);
    ahead.insert(ahead.end(), alternatives.begin(), alternatives.end());
    if (!alternatives.empty()) continue;
    if (++count > kMostAlternatives) {
      return fail(Code::kTooLarge, "the source {} has more than {} alternatives", source, kMostAlternatives);
    }
    plain.insert(pattern);
  }
  return plain;
}

// To Docker, `*(copy)*` is a name with parentheses in it. A shell would take it for any name at all.
bool matches(const std::string& pattern, const std::string& name) {
  const bool is_a_shells = pattern.contains("!(") || pattern.contains("@(") || pattern.contains("+(");
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         (is_a_shells && ::fnmatch(pattern.c_str(), name.c_str(), FNM_EXTMATCH) == 0);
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
    if (is_any_depth ? tree.type_of(join(*real, name)) == S_IFDIR : matches(std::string{parts[0]}, name)) {
      TRY(search(tree, join(path, name), parts.subspan(is_any_depth ? 0 : 1), found));
    }
  }
  return {};
}

Result<> search(const Tree& tree, std::string_view source, std::set<std::string>& found) {
  const std::string pattern = normal(source);
  return search(tree, "", pattern.empty() ? std::vector<std::string_view>{} : split(pattern, '/'), found);
}

// Braces are themselves, if there is such a file.
Result<std::set<std::string>> find_paths(const Tree& tree, const std::string& source) {
  std::set<std::string> found;
  TRY(search(tree, source, found));
  if (!found.empty() || !source.contains('{')) return found;
  TRY(const auto patterns, without_braces(source));
  for (const std::string& pattern : patterns) TRY(search(tree, pattern, found));
  return found;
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
    TRY(const auto found, find_paths(tree, source));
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
