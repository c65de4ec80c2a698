#pragma once

#include <deque>
#include <vector>

#include "model/build.h"

namespace airlock::control {

// The log of a build that is under way. Its lines only ever grow in number, so a reader's offset stays good.
// Past the bounds of the head, the latest lines are held back until the end, and the rest are dropped.
class BuildLog {
 public:
  struct Bounds {
    size_t lines;
    size_t bytes;
  };
  static constexpr Bounds kHead{.lines = 20'000, .bytes = 2 * kMiB};
  static constexpr Bounds kTail{.lines = 1000, .bytes = 256 * kKiB};

  void add(BuildLine line);
  void close();

  const std::vector<BuildLine>& lines() const { return lines_; }

 private:
  std::vector<BuildLine> lines_;
  size_t head_bytes_ = 0;
  bool is_full_ = false;
  std::deque<BuildLine> tail_;
  size_t tail_bytes_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace airlock::control
