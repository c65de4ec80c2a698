// What a VM prints. The guest decides how much that is, so both the memory and the time it gets are bounded.
#pragma once

#include <string>

#include "base/clock.h"
#include "base/stream.h"

namespace airlock::vmm {

class Console {
 public:
  static constexpr size_t kKeptBytes = 8 * kKiB;
  static constexpr size_t kKeptLines = 100;  // A kernel panic gives its reason first, and then some 50 lines.

  // Reads until the stream ends. Past the first kKeptBytes it rests between reads, so a guest that floods
  // its serial port slows only itself.
  Task<> drain(Stream& stream, Clock& clock);

  // Printable, whatever the guest wrote.
  std::string last_lines() const;

  Task<> wait_for(std::string text);
  Task<> wait_for_end();

 private:
  std::string tail_;
  bool ended_ = false;
  Notifier changed_;
};

}  // namespace airlock::vmm
