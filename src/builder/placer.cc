#include "builder/placer.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

namespace airlock::builder {
namespace {

int set_time(const std::string& file, timespec modified) {
  const std::array times{modified, modified};
  return ::utimensat(AT_FDCWD, file.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

// In this order, since a change of owner clears setuid bits and capabilities.
Result<> set_metadata(const std::string& file, const Entry& entry) {
  if (::lchown(file.c_str(), entry.owner.uid, entry.owner.gid) < 0) return errno_error("set its owner");
  if (!S_ISLNK(entry.mode) && ::chmod(file.c_str(), entry.mode & ALLPERMS) < 0)
    return errno_error("set its mode");
  for (const auto& [name, value] : entry.attributes) {
    // Archives bring those of other systems, and those that a link may not have.
    if (::lsetxattr(file.c_str(), name.c_str(), value.data(), value.size(), 0) < 0 && errno != ENOTSUP &&
        errno != EPERM) {
      return errno_error("set its attribute {}", name);
    }
  }
  if (set_time(file, entry.modified) < 0) return errno_error("set its time");
  return {};
}

}  // namespace

Result<std::string> Placer::prepare(std::string_view path) {
  const std::string_view parent = parent_of(path);
  if (!last_parent_ || last_parent_->first != parent) {
    TRY(std::string real, make_directories(parent));
    last_parent_.emplace(parent, std::move(real));
  }
  return join(last_parent_->second, name_of(path));
}

Result<std::string> Placer::make_directories(std::string_view path) {
  TRY(std::string real, tree_.resolve(path));
  std::vector<std::string_view> missing;
  std::string_view present = real;
  for (; !present.empty() && tree_.type_of(present) == 0; present = parent_of(present))
    missing.push_back(present);
  if (tree_.type_of(present) != S_IFDIR) return fail(Code::kInvalid, "/{} is not a directory", present);
  for (; !missing.empty(); missing.pop_back()) {
    const std::string file = tree_.at(missing.back());
    if (::mkdir(file.c_str(), 0755) < 0 || (owner_ && ::lchown(file.c_str(), owner_->uid, owner_->gid) < 0)) {
      return errno_error("make the directory /{}", missing.back());
    }
  }
  return real;
}

Result<> Placer::put(const std::string& path, const Entry& entry, const Create& create) {
  auto made = entry.same_as ? link(path, *entry.same_as) : make(path, entry, create);
  if (!made) return while_doing("/" + path, made.error());
  return {};
}

Result<> Placer::make(const std::string& path, const Entry& entry, const Create& create) {
  const std::string file = tree_.at(path);
  const mode_t present = tree_.type_of(path);
  const bool merges = present == S_IFDIR && entry.is_directory();
  if (present != 0 && !merges) TRY(remove(path));

  int status = 0;
  if (entry.is_directory()) {
    if (!merges) status = ::mkdir(file.c_str(), 0700);
    directory_times_.emplace_back(path, entry.modified);
  } else if (S_ISREG(entry.mode)) {
    TRY(create(file));
  } else if (S_ISLNK(entry.mode)) {
    status = ::symlink(entry.link_text.c_str(), file.c_str());
  } else if (S_ISCHR(entry.mode) || S_ISBLK(entry.mode) || S_ISFIFO(entry.mode)) {
    status = ::mknod(file.c_str(), entry.mode & S_IFMT, entry.device);
  } else {
    return fail(Code::kUnsupported, "it is of an unknown type");
  }
  if (status < 0) return errno_error("make it");
  return set_metadata(file, entry);
}

Result<> Placer::link(const std::string& path, std::string_view first) {
  if (tree_.type_of(path) != 0) {
    if (tree_.resolve(parent_of(first)) == parent_of(path) && name_of(first) == name_of(path)) return {};
    TRY(remove(path));
  }
  TRY(const std::string parent, tree_.resolve(parent_of(first)));
  if (::link(tree_.at(join(parent, name_of(first))).c_str(), tree_.at(path).c_str()) < 0) {
    return errno_error("link it to /{}", first);
  }
  return {};
}

Result<> Placer::remove(const std::string& path) {
  if (path.empty()) return fail(Code::kInvalid, "the root can only be a directory");
  last_parent_.reset();
  return tree_.type_of(path) == 0 ? Result<>{} : remove_tree(tree_.at(path));
}

// A later entry may have replaced a directory, or a parent of it.
Result<> Placer::finish() {
  for (const auto& [path, modified] : directory_times_) {
    if (tree_.resolve(path) == path && tree_.type_of(path) == S_IFDIR &&
        set_time(tree_.at(path), modified) < 0) {
      return errno_error("set the time of /{}", path);
    }
  }
  directory_times_.clear();
  return {};
}

}  // namespace airlock::builder
