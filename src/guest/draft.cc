#include "guest/draft.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>

#include "base/defer.h"
#include "wire/limits.h"

namespace airlock::guest {
namespace {

// Unlike realpath, this also follows a link to a file that is yet to be made.
Result<Path> follow_links(Path path) {
  for (int hops = 0; hops < 40; ++hops) {
    std::error_code not_a_link;
    const Path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    // The kernel may forbid following it: another user's link in /tmp, for one.
    if (struct stat status{}; ::stat(path.c_str(), &status) < 0 && errno != ENOENT) {
      return errno_error("write {}", path.native());
    }
    path = path.parent_path() / next;
  }
  return system_failure(ELOOP, "write " + path.native());
}

Result<> check(const wire::WriteFile& request) {
  if (request.mode() > ALLPERMS) return fail(Code::kInvalid, "a mode is at most 7777 in octal");
  size_t size = 0;
  for (const wire::Pair& attribute : request.attributes()) {
    if (attribute.name().empty() || attribute.name().contains('\0')) {
      return fail(Code::kInvalid, "an attribute needs a name, with no NUL");
    }
    size += attribute.name().size() + attribute.value().size();
  }
  if (size > wire::kMaxAttributesSize || std::cmp_greater(request.attributes_size(), wire::kMaxAttributes)) {
    return fail(Code::kTooLarge, "a file may have {} attributes, of {} bytes in all", wire::kMaxAttributes,
                wire::kMaxAttributesSize);
  }
  return {};
}

}  // namespace

Result<> Draft::open() {
  TRY(check(request_));
  if (request_.parents()) TRY(make_directories(access_.path().parent_path()));
  TRY(target_, follow_links(access_.path()));
  if (!target_.has_filename()) return system_failure(EISDIR, "write " + target_.native());
  TRY(directory_, open_file(target_.parent_path(), O_PATH | O_DIRECTORY));
  TRY(inspect_target());
  return old_ ? access_.with_privilege([&] { return create(); }) : create();
}

// Through one descriptor, so that the permission and the owner that is kept are those of the same file.
Result<> Draft::inspect_target() {
  const Fd old{::openat(directory_.get(), target_.filename().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  if (!old && errno == ENOENT) return {};
  if (!old || ::fstat(old.get(), &old_.emplace()) < 0) return errno_error("write {}", target_.native());
  if (!S_ISREG(old_->st_mode)) return fail(Code::kInvalid, "{} is not a regular file", target_.native());
  if (::faccessat(old.get(), "", W_OK, AT_EACCESS | AT_EMPTY_PATH) < 0) {
    return errno_error("write {}", target_.native());
  }
  const bool changes_mode = request_.has_mode() && request_.mode() != (old_->st_mode & ALLPERMS);
  if (changes_mode && old_->st_uid != access_.account().uid && !access_.privileged()) {
    return system_failure(EPERM, "set the mode of " + target_.native());
  }
  return {};
}

Result<> Draft::create() {
  uint64_t random = 0;
  if (::getrandom(&random, sizeof random, GRND_INSECURE) < 0) return errno_error("name a temporary file");
  std::string name = fmt::format("{}{:016x}", old_ ? kDraftPrefix : kNewFileDraftPrefix, random);
  file_.reset(::openat(directory_.get(), name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file_) return errno_error("write {}", target_.native());
  name_ = std::move(name);
  return {};
}

Result<> Draft::write(std::string_view data) {
  const Result<> written = write_all(file_, data);
  return written ? written : while_doing(target_.native(), written.error());
}

void Draft::discard() {
  file_.reset();
  if (name_.empty()) return;
  std::ignore = access_.with_privilege([&] {
    ::unlinkat(directory_.get(), std::exchange(name_, {}).c_str(), 0);
    return Result<>{};
  });
}

Result<wire::File> Draft::commit() {
  if (request_.append()) {
    TRY(append_to_target());
  } else {
    TRY(set_attributes(file_));
    TRY(old_ ? access_.with_privilege([&] { return replace_target(); }) : replace_target());
  }
  return access_.describe(access_.path());
}

Result<> Draft::set_attributes(const Fd& file) const {
  for (const wire::Pair& attribute : request_.attributes()) {
    const std::string& value = attribute.value();
    if (::fsetxattr(file.get(), ("user." + attribute.name()).c_str(), value.data(), value.size(), 0) < 0) {
      return errno_error("set attribute {} of {}", attribute.name(), target_.native());
    }
  }
  return {};
}

// As after a write in place, a user's content never runs with another's id.
mode_t Draft::final_mode() const {
  const mode_t mode = request_.has_mode() ? request_.mode() : old_ ? old_->st_mode & ALLPERMS : 0644;
  const Account& user = access_.account();
  const bool foreign = old_ && (old_->st_uid != user.uid || old_->st_gid != user.gid);
  return foreign && !access_.privileged() ? mode & ~(S_ISUID | S_ISGID) : mode;
}

Result<> Draft::replace_target() {
  if ((old_ && ::fchown(file_.get(), old_->st_uid, old_->st_gid) < 0) ||
      ::fchmod(file_.get(), final_mode()) < 0) {
    return errno_error("write {}", target_.native());
  }
  file_.reset();  // A program cannot be run while it is open for writing.
  if (::renameat(directory_.get(), name_.c_str(), directory_.get(), target_.filename().c_str()) < 0) {
    return errno_error("write {}", target_.native());
  }
  name_.clear();
  return {};
}

// In place, so that a program which holds the file open goes on writing to the same one.
Result<> Draft::append_to_target() {
  constexpr int kFlags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  const Path name = target_.filename();
  Fd target{::openat(directory_.get(), name.c_str(), kFlags | O_CREAT | O_EXCL, 0644)};
  const bool created{target};
  if (!created && errno == EEXIST) target.reset(::openat(directory_.get(), name.c_str(), kFlags));
  struct stat before{};
  if (!target || ::fstat(target.get(), &before) < 0) return errno_error("write {}", target_.native());

  Defer undo{[&] {
    std::ignore =
        created ? ::unlinkat(directory_.get(), name.c_str(), 0) : ::ftruncate(target.get(), before.st_size);
  }};
  if (auto copied = copy_to(target); !copied) return while_doing(target_.native(), copied.error());
  TRY(set_attributes(target));
  if (request_.has_mode() && request_.mode() != (before.st_mode & ALLPERMS) &&
      ::fchmod(target.get(), request_.mode()) < 0) {
    return errno_error("set the mode of {}", target_.native());
  }
  undo.dismiss();
  return {};
}

Result<> Draft::copy_to(const Fd& target) const {
  if (::lseek(file_.get(), 0, SEEK_SET) < 0) return errno_error("seek");
  const auto buffer = std::make_unique_for_overwrite<char[]>(wire::kPieceSize);
  while (true) {
    TRY(const size_t count, read_some(file_, {buffer.get(), wire::kPieceSize}));
    if (count == 0) return {};
    TRY(write_all(target, {buffer.get(), count}));
  }
}

}  // namespace airlock::guest
