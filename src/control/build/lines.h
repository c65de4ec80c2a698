#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace airlock::control {

// Cuts a guest's output into lines of valid UTF-8. A carriage return ends one too, as a progress bar has no
// other; empty ones are left out.
class Lines {
 public:
  // A longer line is cut. Mending its bytes can make it three times as long.
  static constexpr size_t kLongest = 1024;

  explicit Lines(std::function<void(std::string)> take) : take_{std::move(take)} {}

  void add(std::string_view bytes);
  void flush();

 private:
  std::function<void(std::string)> take_;
  std::string pending_;
};

}  // namespace airlock::control
