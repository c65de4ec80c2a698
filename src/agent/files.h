// Files in a guest, as values, and the streams that read, write and watch them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/task.h"
#include "base/units.h"

namespace airlock::agent {

class Connection;

// A path, and whose permissions apply to it.
struct Location {
  std::string path;         // A relative path, and `~`, start at the user's home.
  std::string user;         // A name or a uid. Empty is `user`.
  bool privileged = false;  // Root's rights, while what is created still belongs to the user.
};

enum class FileType { kFile, kDirectory, kSymlink, kOther };

// Extended attributes under `user.`, without that prefix.
using Attributes = std::map<std::string, std::string>;

// Describes a symbolic link itself, not what it points at. The paths are the guest's claims: never join one
// to a path on the host unchecked.
struct FileInfo {
  struct Target {
    std::string path;
    FileType type = FileType::kOther;
    uint32_t mode = 0;
  };

  std::string path;  // Absolute.
  std::string name;  // The last part of `path`.
  FileType type = FileType::kOther;
  uint64_t size = 0;  // Below 2^63, as is `link_count`.
  uint32_t mode = 0;  // The low twelve bits.
  Time modified_at;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::string owner;  // A name, or the number where there is none.
  std::string group;
  uint64_t link_count = 0;
  std::string link_text;         // What a symbolic link says.
  std::optional<Target> target;  // Where it leads in the end, unless it dangles.
  Attributes attributes;
};

struct ReadRange {
  uint64_t offset = 0;
  std::optional<uint64_t> length;  // At most this much.
};

struct WriteOptions {
  std::optional<uint32_t> mode;  // Otherwise the old file's, or 0644.
  bool append = false;
  bool parents = false;
  Attributes attributes;
};

struct DirectoryOptions {
  bool parents = false;
  bool may_exist = false;  // Otherwise a directory there is kAlreadyExists. Anything else there is kInvalid.
};

struct FileEvent {
  // kRenamed carries the old name; the new one comes as kCreated. kOverflowed says that events were lost.
  enum class Kind { kCreated, kModified, kRemoved, kRenamed, kAttributes, kOverflowed };

  Kind kind = Kind::kOverflowed;
  std::string name;  // Relative to the watched directory; empty for that directory itself.
};

class FileReader {
 public:
  FileReader(std::unique_ptr<Connection> connection, FileInfo info, std::optional<uint64_t> length,
             uint64_t most);
  FileReader(FileReader&&) noexcept;
  FileReader& operator=(FileReader&&) noexcept;
  ~FileReader();

  const FileInfo& info() const { return info_; }

  // Exactly how many bytes read() will give, unless it fails. Unknown only for large files of /proc's kind.
  std::optional<uint64_t> length() const { return length_; }

  // The next piece, which is valid until the next call. Empty at the end.
  Task<Result<std::string_view>> read();

 private:
  std::unique_ptr<Connection> connection_;
  FileInfo info_;
  std::optional<uint64_t> length_;
  uint64_t left_;
};

// The file changes only at commit(). Dropping the writer before that leaves it as it was.
class FileWriter {
 public:
  explicit FileWriter(std::unique_ptr<Connection> connection);
  FileWriter(FileWriter&&) noexcept;
  FileWriter& operator=(FileWriter&&) noexcept;
  ~FileWriter();

  // Takes any size; pieces of 64 KiB or more are fastest. A full disk may show only in a later call.
  Task<Result<>> write(std::string_view data);
  Task<Result<FileInfo>> commit();

 private:
  std::unique_ptr<Connection> connection_;
  uint64_t unchecked_ = 0;
};

class FileWatch {
 public:
  FileWatch(std::unique_ptr<Connection> connection, FileInfo directory);
  FileWatch(FileWatch&&) noexcept;
  FileWatch& operator=(FileWatch&&) noexcept;
  ~FileWatch();

  const FileInfo& directory() const { return directory_; }

  // Waits for as long as nothing changes, and loses nothing if it is cancelled. Fails with kNotFound once the
  // directory itself is gone.
  Task<Result<FileEvent>> next();

 private:
  std::unique_ptr<Connection> connection_;
  FileInfo directory_;
};

}  // namespace airlock::agent
