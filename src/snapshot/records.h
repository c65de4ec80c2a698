// What the boxes of a snapshot say about it, once opened: the head, each part's index, and the lists of
// windows.
#pragma once

#include <span>
#include <vector>

#include "base/extents.h"
#include "base/units.h"
#include "snapshot/box.h"
#include "snapshot/description.h"

namespace airlock::snapshot {

inline constexpr uint32_t kWindowPages = 16;
inline constexpr uint64_t kWindowBytes = kWindowPages * kPageBytes;  // Also the most that a chunk holds.
inline constexpr uint32_t kGroupWindows = 1024;                      // So that their list fits in a chunk.
inline constexpr uint64_t kGroupBytes = kGroupWindows * kWindowBytes;
inline constexpr uint64_t kMostPartBytes = 1024 * kGiB;
inline constexpr uint64_t kMostPackBytes = 16 * kMiB;

using PackId = Uuid;
using ChunkId = std::array<char, 32>;

// Where a chunk's box is.
struct Place {
  PackId pack;
  uint32_t offset = 0;
  uint32_t length = 0;

  auto operator<=>(const Place&) const = default;
};

struct ChunkRef {
  Place place;
  ChunkId id{};

  bool operator==(const ChunkRef&) const = default;
};

struct PackInfo {
  PackId id;
  uint32_t size = 0;

  bool operator==(const PackInfo&) const = default;
};

struct Head {
  Description description;
  std::vector<PackInfo> packs;  // All that the snapshot needs.

  bool operator==(const Head&) const = default;
};

// Bit N of a mask stands for the window's page N.
struct Window {
  uint32_t number = 0;  // From the start of the part.
  uint16_t listed = 0;
  uint16_t stored = 0;  // The listed pages that are not zeros. The chunk is these, end to end.
  ChunkRef chunk;       // Only if some are stored.

  uint64_t offset() const { return number * kWindowBytes; }
  bool operator==(const Window&) const = default;
};

struct Group {
  uint32_t number = 0;
  ChunkRef list;

  bool operator==(const Group&) const = default;
};

// A part's groups that list any page, in rising order.
using Index = std::vector<Group>;

// The runs of pages in `mask`, as ranges of the part.
Extents extents_of(const Window& window, uint16_t mask);

std::string encode_head(const Head& head);
std::string encode_index(const Index& index);
std::string encode_list(std::span<const Window> windows);  // Of one group, in rising order.

// What these give is within the limits above, and takes memory in proportion to `bytes`.
std::optional<Head> decode_head(std::string_view bytes);
std::optional<Index> decode_index(std::string_view bytes);
std::optional<std::vector<Window>> decode_list(std::string_view bytes, uint32_t group);

}  // namespace airlock::snapshot
