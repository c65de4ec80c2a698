// Bytes that have arrived and are yet to be used.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/units.h"

namespace airlock::gateway {

// Starts small, and grows only while reads fill it, so that a quiet connection costs little.
class Buffer {
 public:
  static constexpr size_t kCapacity = 80 * kKiB;

  std::string_view data() const { return {bytes_.get() + begin_, end_ - begin_}; }
  void consume(size_t count) { begin_ += count; }
  void clear() { begin_ = end_; }

  // Where to add, which is empty at kCapacity. May move the data. Then say how much was added.
  std::span<char> space();
  void filled(size_t count) { end_ += count; }

 private:
  std::unique_ptr<char[]> bytes_;
  size_t size_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace airlock::gateway
