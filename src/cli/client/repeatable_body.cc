#include "cli/client/repeatable_body.h"

namespace airlock::cli {

Task<Result<>> RepeatableBody::feed() {
  for (;;) {
    while (!is_wanted_) co_await changed_.wait();
    CO_TRY(const std::string_view piece, co_await source_());
    pieces_.emplace_back(piece);
    read_bytes_ += piece.size();
    is_wanted_ = false;
    changed_.notify_all();
  }
}

Task<Result<std::string_view>> RepeatableBody::next() {
  if (position_ == pieces_.size()) {
    if (read_bytes_ > most_kept_) {
      pieces_.clear();
      position_ = 0;
    }
    is_wanted_ = true;
    changed_.notify_all();
    while (is_wanted_) co_await changed_.wait();
  }
  co_return pieces_[position_++];
}

bool RepeatableBody::rewind() {
  if (read_bytes_ > most_kept_) return false;
  position_ = 0;
  return true;
}

}  // namespace airlock::cli
