// Writes a stretch of a backup: entries of tar, in one frame of zstd that has a checksum. Stretches that are
// written one after another make one archive.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/files.h"

namespace airlock::cli::maintenance {

class ArchiveWriter {
 public:
  using Output = std::function<Result<>(std::string_view)>;

  static Result<ArchiveWriter> open(Output output);

  ArchiveWriter(ArchiveWriter&&) noexcept;
  ArchiveWriter& operator=(ArchiveWriter&&) = delete;
  ~ArchiveWriter();

  Result<> add_text(const std::string& name, std::string_view content);
  Result<> add_directory(const std::string& name);
  Result<> add_link(const std::string& name, const std::string& target);

  // With its holes. `source` must be a regular file, and no link.
  Result<> add_file(const std::string& name, const Path& source);

  enum class Then { kMore, kNothing };
  Result<> finish(Then then);

 private:
  struct State;
  explicit ArchiveWriter(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace airlock::cli::maintenance
