// Tar archives as streams, on libarchive. Names are bytes, in no particular encoding.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "builder/entry.h"
#include "builder/input.h"
#include "builder/tree.h"

struct archive;

namespace airlock::builder {

// Undoes gzip, zstd, xz or bzip2, and passes anything else on. `input` must outlive what is given.
Input decompressed(const Input& input);

class ArchiveSource;

class TarReader {
 public:
  // Whether the archive may end with the last byte of a file, without the padding that should follow.
  enum class End { kPadded, kMayBeBare };

  // Not compressed. It must outlive the reader.
  explicit TarReader(const Input& input, End end = End::kPadded);

  // Nothing at the end.
  Result<std::optional<Entry>> next();

  // The content of the last entry, with its holes.
  Result<> copy_content(const Fd& file);

 private:
  std::shared_ptr<ArchiveSource> source_;
  End end_;
  uint64_t size_ = 0;
  bool has_ended_ = false;
};

class TarWriter {
 public:
  // It must outlive the writer.
  static Result<TarWriter> open(const Fd& output);

  // Adds what `tree` has described as `entry`, under `name`. A file that was added before becomes a hard
  // link.
  Result<> add(const Tree& tree, const Entry& entry, const std::string& name);
  Result<> add_deletion(const std::string& name);

  Result<> finish();

 private:
  struct Abandon {
    void operator()(archive* writer) const;
  };

  TarWriter() = default;
  Result<> add_content(Fd file, uint64_t size);
  Failure failure() const;

  std::unique_ptr<archive, Abandon> archive_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_names_;
};

}  // namespace airlock::builder
