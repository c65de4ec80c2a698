#pragma once

#include <utility>

namespace airlock {

// Runs a function when the scope ends, by return or by cancellation, unless it was dismissed.
template <typename Function>
class [[nodiscard]] Defer {
 public:
  explicit Defer(Function function) : function_{std::move(function)} {}
  Defer(const Defer&) = delete;
  Defer& operator=(const Defer&) = delete;
  ~Defer() {
    if (armed_) function_();
  }

  void dismiss() { armed_ = false; }

 private:
  Function function_;
  bool armed_ = true;
};

}  // namespace airlock
