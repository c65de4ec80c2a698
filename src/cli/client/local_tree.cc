#include "cli/client/local_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crypto.h"

namespace airlock::cli {
namespace {

mode_t allowed_part_of(mode_t mode) {
  const mode_t mask = ::umask(0777);  // The only way to read it.
  ::umask(mask);
  return mode & 0777 & ~mask;
}

Result<> check_name(std::string_view name) {
  if (name.empty() || name == "." || name == ".." || name.contains('/') || name.contains('\0')) {
    return fail(Code::kInvalid, "the sandbox listed a file with the impossible name \"{}\"", name);
  }
  return {};
}

std::string new_draft_name() { return ".airlock-" + to_hex(random_bytes(8)); }

}  // namespace

Result<LocalDirectory> LocalDirectory::open(const Path& path) {
  TRY(Fd fd, open_file(path, O_PATH | O_DIRECTORY));
  return LocalDirectory{std::move(fd), path, false};
}

Result<LocalDirectory> LocalDirectory::enter(const std::string& name) const {
  TRY(check_name(name));
  const Path path = path_ / name;
  const bool is_new = ::mkdirat(fd_.get(), name.c_str(), 0700) == 0;
  if (!is_new && errno != EEXIST) return errno_error("make {}", path.native());
  Fd fd{::openat(fd_.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  if (!fd) return errno_error("copy a directory to {}", path.native());
  return LocalDirectory{std::move(fd), path, is_new};
}

Result<> LocalDirectory::finish(mode_t mode) const {
  if (is_new_ && ::fchmod(fd_.get(), allowed_part_of(mode)) < 0)
    return errno_error("set the mode of {}", path_.native());
  return {};
}

// Replaces a link itself, where opening the name would write through it.
Result<> LocalDirectory::rename(const std::string& draft_name, const std::string& name) const {
  if (::renameat(fd_.get(), draft_name.c_str(), fd_.get(), name.c_str()) == 0) return {};
  return errno_error("write {}", (path_ / name).native());
}

Result<> LocalDirectory::link(const std::string& name, const std::string& target) const {
  TRY(check_name(name));
  const std::string draft_name = new_draft_name();
  if (::symlinkat(target.c_str(), fd_.get(), draft_name.c_str()) < 0) {
    return errno_error("make the link {}", (path_ / name).native());
  }
  auto renamed = rename(draft_name, name);
  if (!renamed) ::unlinkat(fd_.get(), draft_name.c_str(), 0);
  return renamed;
}

Result<LocalDirectory::Draft> LocalDirectory::draft(const std::string& name) const {
  TRY(check_name(name));
  std::string draft_name = new_draft_name();
  Fd file{::openat(fd_.get(), draft_name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file) return errno_error("write {}", (path_ / name).native());
  return Draft{*this, name, std::move(draft_name), std::move(file)};
}

LocalDirectory::Draft::Draft(const LocalDirectory& directory, std::string name, std::string draft_name,
                             Fd file)
    : directory_{directory},
      name_{std::move(name)},
      draft_name_{std::move(draft_name)},
      file_{std::move(file)} {}

LocalDirectory::Draft::~Draft() {
  if (file_) ::unlinkat(directory_.fd_.get(), draft_name_.c_str(), 0);
}

Result<> LocalDirectory::Draft::write(std::string_view bytes) const {
  auto written = write_all(file_, bytes);
  if (!written) return while_doing((directory_.path_ / name_).native(), std::move(written).error());
  return {};
}

Result<> LocalDirectory::Draft::commit(mode_t mode) {
  if (::fchmod(file_.get(), allowed_part_of(mode)) < 0) return errno_error("set the mode of {}", name_);
  TRY(directory_.rename(draft_name_, name_));
  file_.reset();
  return {};
}

}  // namespace airlock::cli
