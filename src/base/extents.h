// Ranges of a file or of a guest's memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/fd.h"

namespace airlock {

inline constexpr uint64_t kPageBytes = 4096;

struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;

  uint64_t end() const { return offset + length; }
  bool operator==(const Extent&) const = default;
};

// In rising order. None is empty, and no two touch.
using Extents = std::vector<Extent>;

// `next` must not begin before the last one does.
void append(Extents& extents, Extent next);

Extents united(const Extents& a, const Extents& b);
uint64_t total_length(const Extents& extents);

// These block.

// Where a file has data, widened to whole pages, and so past its end unless its size is whole pages too. All
// the rest reads as zeros. Moves the file's position.
Result<Extents> data_extents(const Fd& file);

// Both fail unless the whole buffer was moved.
Result<> read_at(const Fd& file, uint64_t offset, std::span<char> buffer);
Result<> write_at(const Fd& file, uint64_t offset, std::string_view data);

// As write_at, for a place that reads as zeros already: pages of zeros are left as holes.
Result<> write_sparsely(const Fd& file, uint64_t offset, std::string_view data);

bool is_zeros(std::string_view data);

}  // namespace airlock
