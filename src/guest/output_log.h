// The recent output of one process, for readers that are behind or come back.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "base/units.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

class OutputLog {
 public:
  static constexpr size_t kCapacity = 4 * kMiB;

  // Counted for each chunk, so that a flood of single bytes is bounded too.
  static constexpr size_t kChunkOverhead = 96;

  // `total` is kept at the sum of the sizes of all logs that share it.
  explicit OutputLog(std::atomic<size_t>& total) : total_{total} {}
  OutputLog(const OutputLog&) = delete;
  OutputLog& operator=(const OutputLog&) = delete;
  ~OutputLog() { total_ -= size_; }

  // Drops the oldest chunks to stay within the capacity. `data` is not empty.
  void append(wire::Output::Source source, std::string_view data);

  // Drops the oldest chunks until the size is at most `size`, but nothing after the position `keep_from`.
  void shrink(size_t size, uint64_t keep_from);

  // What a reader at `position` gets next, output or a gap, and moves it past that. Nothing at the end.
  std::optional<wire::Reply> read(uint64_t& position) const;

  uint64_t begin() const {
    return chunks_.empty() ? end_ : chunks_.front().end - chunks_.front().data.size();
  }
  uint64_t end() const { return end_; }
  size_t size() const { return size_; }

 private:
  struct Chunk {
    wire::Output::Source source;
    uint64_t seq;
    uint64_t end;
    std::string data;
  };

  std::atomic<size_t>& total_;
  std::deque<Chunk> chunks_;
  uint64_t seq_ = 0;
  uint64_t end_ = 0;
  size_t size_ = 0;
};

}  // namespace airlock::guest
