#include "builder/tree.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/text.h"

namespace airlock::builder {
namespace {

constexpr int kMostLinks = 40;  // As the kernel has it.

void step(std::string& path, std::string_view part) {
  if (part == "..") {
    path.resize(parent_of(path).size());
  } else if (!part.empty() && part != ".") {
    path.append(path.empty() ? "" : "/").append(part);
  }
}

Result<std::map<std::string, std::string>> read_attributes(const std::string& file) {
  std::map<std::string, std::string> attributes;
  if (::llistxattr(file.c_str(), nullptr, 0) <= 0) return attributes;
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t listed = ::llistxattr(file.c_str(), names.data(), names.size());
  if (listed < 0) return errno_error("list the attributes of {}", file);
  names.resize(listed);
  for (const std::string_view piece : split(names, '\0')) {
    if (piece.empty()) continue;
    const std::string name{piece};
    const ssize_t size = ::lgetxattr(file.c_str(), name.c_str(), value.data(), value.size());
    if (size < 0) return errno_error("read {} of {}", name, file);
    attributes.emplace(name, value.substr(0, size));
  }
  return attributes;
}

}  // namespace

std::string normal(std::string_view path) {
  std::string walked;
  for (const std::string_view part : split(path, '/')) step(walked, part);
  return walked;
}

std::string join(std::string_view directory, std::string_view rest) {
  return std::string{directory}.append(directory.empty() || rest.empty() ? "" : "/").append(rest);
}

std::string_view parent_of(std::string_view path) {
  return path.substr(0, path.contains('/') ? path.rfind('/') : 0);
}

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_within(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (directory.empty() || path.size() == directory.size() || path[directory.size()] == '/');
}

Result<std::string> Tree::resolve(std::string_view path) const {
  std::string walked;
  std::string ahead{path};
  for (int links = 0; !ahead.empty();) {
    const std::string part = ahead.substr(0, ahead.find('/'));
    ahead.erase(0, part.size() + 1);
    step(walked, part);
    if (walked.size() >= PATH_MAX)
      return system_failure(ENAMETOOLONG, "find /" + std::string{path.substr(0, 64)});
    if (type_of(walked) != S_IFLNK) continue;
    if (++links > kMostLinks) return system_failure(ELOOP, "find /" + std::string{path});
    TRY(const std::string text, read_link(walked));
    walked.resize(text.starts_with('/') ? 0 : parent_of(walked).size());
    ahead.insert(0, text + '/');
  }
  return walked;
}

Result<Fd> Tree::open(std::string_view path) const {
  TRY(const std::string real, resolve(path));
  if (type_of(real) != S_IFREG) return fail(Code::kNotFound, "there is no file {}", path);
  return open_file(at(real), O_RDONLY);
}

mode_t Tree::type_of(std::string_view path) const {
  struct stat status{};
  return ::lstat(at(path).c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

Result<std::string> Tree::read_link(std::string_view path) const {
  std::array<char, PATH_MAX> text;
  const ssize_t size = ::readlink(at(path).c_str(), text.data(), text.size());
  if (size < 0) return errno_error("read the link /{}", path);
  return std::string(text.data(), size);
}

Result<Entry> Tree::describe(std::string_view path) const {
  const std::string file = at(path);
  struct stat status{};
  if (::lstat(file.c_str(), &status) < 0) return errno_error("look at /{}", path);
  Entry entry{.path = std::string{path},
              .mode = status.st_mode,
              .owner = {.uid = status.st_uid, .gid = status.st_gid},
              .modified = status.st_mtim,
              .size = S_ISREG(status.st_mode) ? static_cast<uint64_t>(status.st_size) : 0,
              .device = status.st_rdev};
  if (S_ISREG(status.st_mode) && status.st_nlink > 1) entry.shared_inode = {status.st_dev, status.st_ino};
  if (S_ISLNK(status.st_mode)) {
    TRY(entry.link_text, read_link(path));
  }
  TRY(entry.attributes, read_attributes(file));
  return entry;
}

Result<> Tree::walk(std::string_view path, const Visitor& visit) const {
  TRY(const Entry entry, describe(path));
  if (S_ISSOCK(entry.mode)) return {};
  TRY(const bool goes_on, visit(entry));
  if (!goes_on || !entry.is_directory()) return {};
  TRY(const auto names, list_directory(at(path)));
  for (const std::string& name : names) TRY(walk(join(path, name), visit));
  return {};
}

Result<Scratch> Scratch::make(Path place) {
  TRY(remove_tree(place));
  TRY(make_directory(place, 0755));
  return Scratch{std::move(place)};
}

Scratch::~Scratch() {
  if (!place_.empty()) std::ignore = remove_tree(place_);
}

}  // namespace airlock::builder
