#include "dockerfile/context.h"

#include "base/text.h"

namespace airlock::dockerfile {
namespace {

bool has_wildcard(std::string_view source) { return source.find_first_of("*?[") != std::string_view::npos; }

bool leads_up(std::string_view clean) { return clean == ".." || clean.starts_with("../"); }

// What is missing or excluded is an error for a name, but only no match for a wildcard.
Result<bool> leniently(Result<bool> matched) {
  return !matched && matched.error().code == Code::kNotFound ? false : std::move(matched);
}

Result<Path> resolve(const Path& path) {
  std::error_code error;
  Path real = std::filesystem::canonical(path, error);
  if (error) return system_failure(error.value(), path.native());
  return real;
}

}  // namespace

Result<> Context::open() {
  if (ignore_) return {};
  auto real = resolve(root_);
  if (!real) return while_doing("the context", std::move(real).error());
  if (std::error_code error; !std::filesystem::is_directory(*real, error)) {
    return fail(Code::kInvalid, "the context {} is not a directory", root_.native());
  }

  ignore_file_ = dockerfile_.native() + ".dockerignore";
  if (dockerfile_.empty() || !file_exists(ignore_file_)) ignore_file_ = root_ / ".dockerignore";
  TRY(const std::string text, file_exists(ignore_file_) ? read_file(ignore_file_, kLargestFile) : "");
  auto ignore = Ignore::parse(text);
  if (!ignore) return while_doing(ignore_file_.native(), std::move(ignore).error());
  ignore_ = *std::move(ignore);
  root_ = *std::move(real);
  return {};
}

Result<> Context::select(std::string_view source, Selection& selection) {
  if (source.size() > kLongestPattern) {
    return fail(Code::kTooLarge, "a source has more than {} bytes", kLongestPattern);
  }
  std::string pattern = clean_path(source);
  if (leads_up(pattern)) return fail(Code::kInvalid, "{} is outside the context", source);
  TRY(open());

  const Place root{.path = root_, .verdict = ignore_->judge("."), .status = {.st_mode = S_IFDIR}};
  const auto parts = pattern == "." ? std::vector<std::string_view>{} : split(pattern, '/');
  auto found = match(root, parts, selection);
  TRY(const bool matched, has_wildcard(pattern) ? leniently(std::move(found)) : std::move(found));
  if (matched) selection.patterns.push_back(std::move(pattern));
  return {};
}

// `parts` are what is left of the source.
Result<bool> Context::match(const Place& place, std::span<const std::string_view> parts,
                            Selection& selection) const {
  if (parts.empty()) {
    TRY(const bool added, add_tree(place, selection));
    if (added) return true;
    if (place.verdict.excludes()) return excluded(place);
    return fail(Code::kNotFound, "{} is not a file, a directory or a link", place.name);
  }
  if (!S_ISDIR(place.status.st_mode)) return fail(Code::kNotFound, "{} is not a directory", place.name);

  const std::string_view part = parts.front();
  if (!has_wildcard(part) && !part.contains('\\')) {
    return match_name(place, std::string{part}, parts.subspan(1), selection);
  }
  auto glob = Glob::parse(part, Glob::Syntax::kPath);
  if (!glob) return while_doing(part, std::move(glob).error());
  TRY(const auto names, list_directory(place.path));
  bool any = false;
  for (const std::string& name : names) {
    if (!glob->matches(name)) continue;
    TRY(const bool matched, leniently(match_name(place, name, parts.subspan(1), selection)));
    any = any || matched;
  }
  if (!any) return fail(Code::kNotFound, "nothing in the context matches {}", part);
  return true;
}

Result<bool> Context::match_name(const Place& directory, const std::string& name,
                                 std::span<const std::string_view> rest, Selection& selection) const {
  TRY(Place place, enter(directory, name));
  if (S_ISLNK(place.status.st_mode)) {
    TRY(place, follow(std::move(place)));
  }
  if (place.verdict.excludes_all_beneath()) return excluded(place);
  return match(place, rest, selection);
}

// False if none of it is taken. An excluded directory is taken if an exception keeps something in it.
Result<bool> Context::add_tree(const Place& place, Selection& selection) const {
  Entry entry = Entry::of(place.status, place.path);
  bool is_taken = !place.verdict.excludes();
  if (S_ISDIR(entry.mode) && !place.verdict.excludes_all_beneath()) {
    TRY(const auto names, list_directory(place.path));
    for (const std::string& name : names) {
      TRY(const Place child, enter(place, name));
      TRY(const bool added, add_tree(child, selection));
      is_taken = is_taken || added;
    }
  }
  if (!is_taken || place.name.empty()) return is_taken;

  if (S_ISLNK(entry.mode)) {
    std::error_code error;
    entry.content = std::filesystem::read_symlink(place.path, error);
    if (error) return system_failure(error.value(), place.path.native());
    selection.entries.try_emplace(place.name, std::move(entry));  // Unless another source has followed it.
  } else if (S_ISREG(entry.mode) || S_ISDIR(entry.mode)) {
    selection.entries[place.name] = std::move(entry);
  } else {
    selection.skipped.push_back(place.name);
    return false;
  }
  if (selection.entries.size() > most_entries_) {
    return fail(Code::kTooLarge, "the sources hold more than {} entries", most_entries_);
  }
  return true;
}

Result<Context::Place> Context::enter(const Place& directory, const std::string& name) {
  Place place{.name = directory.name.empty() ? name : directory.name + '/' + name,
              .path = directory.path / name,
              .verdict = directory.verdict.beneath(name)};
  if (::lstat(place.path.c_str(), &place.status) == 0) return place;
  if (errno == ENOENT) return fail(Code::kNotFound, "{} is not in the context", place.name);
  return errno_error("{}", place.path.native());
}

Result<Context::Place> Context::follow(Place place) const {
  if (place.verdict.excludes()) return excluded(place);
  const auto target = resolve(place.path);
  if (!target) return while_doing("follow the link", target.error());
  const std::string inside = target->lexically_relative(root_);
  if (leads_up(inside)) return fail(Code::kInvalid, "{} is a link that leads out of the context", place.name);

  place.path = *target;
  place.verdict = ignore_->judge(inside);
  if (::lstat(place.path.c_str(), &place.status) < 0) return errno_error("{}", place.path.native());
  return place;
}

Failure Context::excluded(const Place& place) const {
  return fail(Code::kNotFound, "{} is excluded by line {} of {}",
              place.path.lexically_relative(root_).native(), place.verdict.line(), ignore_file_.native());
}

}  // namespace airlock::dockerfile
