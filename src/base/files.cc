#include "base/files.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/defer.h"

namespace airlock {
namespace {

Result<> copy_range(const Fd& from, const Fd& to, off_t begin, off_t end) {
  std::string buffer(std::min<size_t>(end - begin, kMiB), '\0');
  if (::lseek(to.get(), begin, SEEK_SET) < 0) return errno_error("seek");
  while (begin < end) {
    const ssize_t count =
        ::pread(from.get(), buffer.data(), std::min<size_t>(end - begin, buffer.size()), begin);
    if (count < 0) return errno_error("read");
    if (count == 0) return fail(Code::kInternal, "the file shrank");
    TRY(write_all(to, {buffer.data(), static_cast<size_t>(count)}));
    begin += count;
  }
  return {};
}

Result<> copy_extents(const Fd& from, const Fd& to) {
  const off_t size = ::lseek(from.get(), 0, SEEK_END);
  if (size < 0 || ::ftruncate(to.get(), size) < 0) return errno_error("set the size");
  for (off_t end = 0; end < size;) {
    const off_t begin = ::lseek(from.get(), end, SEEK_DATA);
    if (begin < 0 && errno == ENXIO) break;
    if (begin < 0) return errno_error("find data");
    end = ::lseek(from.get(), begin, SEEK_HOLE);
    if (end < 0) return errno_error("find a hole");
    TRY(copy_range(from, to, begin, end));
  }
  return {};
}

}  // namespace

Result<Fd> open_file(const Path& path, int flags, mode_t mode) {
  Fd fd{::open(path.c_str(), flags | O_CLOEXEC, mode)};
  if (!fd) return errno_error("open {}", path.native());
  return fd;
}

Result<std::string> read_file(const Path& path, size_t limit) {
  TRY(const Fd file, open_file(path, O_RDONLY));
  std::string content;
  std::array<char, 16 * kKiB> buffer{};
  while (true) {
    auto count = read_some(file, buffer);
    if (!count) return while_doing(path.native(), count.error());
    if (*count == 0) return content;
    if (content.size() + *count > limit) {
      return fail(Code::kTooLarge, "{} is larger than {} bytes", path.native(), limit);
    }
    content.append(buffer.data(), *count);
  }
}

bool file_exists(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<> write_setting(const Path& path, std::string_view value) {
  TRY(const Fd file, open_file(path, O_WRONLY));
  if (::write(file.get(), value.data(), value.size()) < 0) {
    return errno_error("write {} to {}", value, path.native());
  }
  return {};
}

Result<> replace_file(const Path& path, std::string_view content, mode_t mode) {
  std::string draft = path.native() + ".XXXXXX";
  const Fd file{::mkostemp(draft.data(), O_CLOEXEC)};
  if (!file) return errno_error("create {}", path.native());
  Defer discard{[&] { ::unlink(draft.c_str()); }};
  if (auto written = write_all(file, content); !written) return while_doing(path.native(), written.error());
  if (::fchmod(file.get(), mode) < 0 || ::fsync(file.get()) < 0) return errno_error("save {}", path.native());
  TRY(rename_durably(draft, path));
  discard.dismiss();
  return {};
}

Result<> rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) < 0)
    return errno_error("rename {} to {}", from.native(), to.native());
  return sync_path(to.has_parent_path() ? to.parent_path() : ".");
}

Result<> sync_path(const Path& path) {
  TRY(const Fd file, open_file(path, O_RDONLY));
  if (::fsync(file.get()) < 0) return errno_error("sync {}", path.native());
  return {};
}

Result<> make_directory(const Path& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) < 0) {
    if (errno == EEXIST) return {};
    return errno_error("make directory {}", path.native());
  }
  if (::chmod(path.c_str(), mode) < 0) return errno_error("set the mode of {}", path.native());
  return {};
}

Result<> make_directories(const Path& path) {
  Path partial;
  for (const Path& part : path) TRY(make_directory(partial /= part, 0755));
  return {};
}

Result<std::vector<std::string>> list_directory(const Path& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{path, error}, end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return system_failure(error.value(), "list " + path.native());
  std::ranges::sort(names);
  return names;
}

Result<> remove_tree(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) return system_failure(error.value(), "remove " + path.native());
  return {};
}

Result<> copy_sparse(const Path& from, const Path& to, mode_t mode) {
  TRY(const Fd source, open_file(from, O_RDONLY));
  TRY(const Fd copy, open_file(to, O_WRONLY | O_CREAT | O_EXCL));
  Defer discard{[&] { ::unlink(to.c_str()); }};
  if (::fchmod(copy.get(), mode) < 0) return errno_error("set the mode of {}", to.native());
  if (::ioctl(copy.get(), FICLONE, source.get()) < 0) {
    if (auto copied = copy_extents(source, copy); !copied)
      return while_doing("copy " + from.native(), copied.error());
  }
  discard.dismiss();
  return {};
}

}  // namespace airlock
