// The body of an upload, whose start is kept, so that it can be sent again after an early refusal.
#pragma once

#include <deque>

#include "http/client.h"

namespace airlock::cli {

// More than the sockets between a client and a server hold: Linux gives them up to 4 MiB and 32 MiB.
inline constexpr size_t kMostRepeatedBytes = 40 * kMiB;

class RepeatableBody {
 public:
  explicit RepeatableBody(http::Client::Source source, size_t most_kept = kMostRepeatedBytes)
      : source_{std::move(source)}, most_kept_{most_kept} {}

  // Reads the source when `next` needs it, and ends only with its error. It is a task of its own because a
  // refusal cancels `next`, and a read that is cancelled loses its bytes.
  Task<Result<>> feed();

  // As an http::Client::Source.
  Task<Result<std::string_view>> next();

  // Goes back to the start. False if that is no longer kept.
  bool rewind();

 private:
  http::Client::Source source_;
  size_t most_kept_;
  std::deque<std::string> pieces_;
  size_t position_ = 0;
  uint64_t read_bytes_ = 0;
  bool is_wanted_ = false;
  Notifier changed_;
};

}  // namespace airlock::cli
