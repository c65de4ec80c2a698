// Reads a backup, which may be damaged or hostile, and passes on only what layout.h allows.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "cli/maintenance/layout.h"

namespace airlock::cli::maintenance {

// Until read_archive has succeeded, what this was given may be damaged.
class ArchiveSink {
 public:
  virtual ~ArchiveSink() = default;

  virtual Result<> label(const Label& label) = 0;

  // The calls of `write` that follow are for this file, and lie within `size`. The rest of it is zeros.
  virtual Result<> file(const std::string& name, const Place& place, uint64_t size) = 0;
  virtual Result<> write(uint64_t offset, std::string_view data) = 0;

  // `target` is a digest.
  virtual Result<> link(const std::string& name, const std::string& target) = 0;
};

// Gives 0 at the end.
using ArchiveInput = std::function<Result<size_t>(std::span<char>)>;

// Reads to the end of the input. Gives what the backup said of each disk that it left out.
Result<std::vector<std::string>> read_archive(const ArchiveInput& input, ArchiveSink& sink);

}  // namespace airlock::cli::maintenance
