// What one stream of HTTP/2 has received and not yet passed on.
#pragma once

#include <algorithm>

#include "gateway/http2_session.h"

namespace airlock::gateway {

// A stream's own window opens only as its bytes are passed on. If the connection's did likewise, a few
// streams that nobody reads would stop all others. So that one opens at once, for as long as `spare` lasts,
// which all the gateway's streams share.
class Backlog {
 public:
  Backlog(Http2Session& source, size_t& spare) : source_{source}, spare_{spare} {}
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { spare_ += borrowed_; }

  void add(size_t bytes) {
    size_ += bytes;
    if (bytes > spare_) return;
    spare_ -= bytes;
    borrowed_ += bytes;
    source_.release_connection(bytes);
  }

  // All of it by default. Bytes that the gateway made itself were never added.
  void remove(StreamId stream, size_t bytes = SIZE_MAX) {
    bytes = std::min(bytes, size_);
    const size_t on_connection = std::min(bytes, size_ - borrowed_);
    size_ -= bytes;
    borrowed_ -= bytes - on_connection;
    spare_ += bytes - on_connection;
    source_.release_stream(stream, bytes);
    source_.release_connection(on_connection);
  }

 private:
  Http2Session& source_;
  size_t& spare_;
  size_t size_ = 0;
  size_t borrowed_ = 0;  // Of those.
};

}  // namespace airlock::gateway
