// A file of any type, but for its content: in an archive, or in a tree.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <string>

namespace airlock::builder {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;

  bool operator==(const Owner&) const = default;
};

struct Entry {
  bool is_directory() const { return S_ISDIR(mode); }

  // As an overlay marks one, and as the archives of export_changes do.
  bool is_deletion() const { return S_ISCHR(mode) && device == 0; }

  std::string path;  // Normal: see tree.h.
  mode_t mode = 0;   // With the type.
  Owner owner;
  timespec modified{};
  uint64_t size = 0;
  dev_t device = 0;
  std::string link_text;
  std::optional<std::string> same_as;  // In an archive: the earlier path to which this is a hard link.
  std::optional<std::pair<dev_t, ino_t>> shared_inode;  // In a tree: set if a file has other names.
  std::map<std::string, std::string> attributes;
};

}  // namespace airlock::builder
