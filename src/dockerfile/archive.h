// The tar archive of one COPY. It has no times and no owners, so only names, modes and contents make its key.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <string>

#include "dockerfile/plan.h"

namespace airlock::dockerfile {

struct Entry {
  static Entry of(const struct stat& status, std::string origin);
  bool operator==(const Entry&) const = default;

  mode_t mode = 0;                   // With its type: a file, a directory or a link.
  uint64_t size = 0;                 // Of a file.
  std::string origin;                // The file to read, if `content` is not its content.
  std::pair<time_t, long> modified;  // Only to notice a change.
  std::string content;               // A link's target, or a here-document.
};

// By their clean paths.
using Entries = std::map<std::string, Entry>;

class Archives {
 public:
  // Gives the archive's key. It reads the files to learn it, unless it has had the same entries before.
  Result<std::string> add(Entries entries, std::string label);

  std::vector<Upload> uploads() const;

 private:
  struct Archive {
    std::shared_ptr<const Entries> entries;
    Upload upload;
  };

  std::vector<Archive> archives_;
};

}  // namespace airlock::dockerfile
