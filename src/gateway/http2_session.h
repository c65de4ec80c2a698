// One HTTP/2 connection, as nghttp2 keeps it, in the words of this program. It does no I/O.
#pragma once

#include <list>
#include <optional>
#include <span>
#include <string>

#include "base/units.h"
#include "http/message.h"

struct nghttp2_session;

namespace airlock::gateway {

using StreamId = int32_t;

// Codes of RST_STREAM.
enum class StreamError : uint32_t { kNone = 0, kInternal = 2, kRefused = 7, kCancelled = 8 };

// A body on its way out. Its owner adds to it, and then calls Http2Session::resume.
class Outgoing {
 public:
  void add(std::string_view data);
  size_t take(std::span<char> out);
  bool is_empty() const { return pieces_.empty(); }

  bool has_ended = false;
  http::Headers trailers;

 private:
  std::list<std::string> pieces_;
};

class Http2Session {
 public:
  enum class Role { kServer, kClient };

  // Any of these may call any method of a session but receive() and produce().
  class Listener {
   public:
    virtual ~Listener() = default;

    // Pseudo-headers come first, and all of it is well formed.
    virtual void on_headers(StreamId stream, http::Headers headers, bool is_last) = 0;
    virtual void on_data(StreamId stream, std::string_view data) = 0;  // Owes a release() of as much.
    virtual void on_end(StreamId stream) = 0;
    virtual void on_close(StreamId stream, StreamError error) = 0;
    virtual void on_farewell() = 0;

    virtual Outgoing* body_of(StreamId stream) = 0;
    virtual void on_sent(StreamId stream, size_t bytes) = 0;
  };

  // The peer may send `window` bytes that have not been released, and a quarter as many on one stream.
  Http2Session(Role role, Listener& listener, int32_t window);
  ~Http2Session();

  Result<> receive(std::string_view bytes);

  // The next bytes to send, which last until the next call. Empty when there are none.
  Result<std::string_view> produce();
  bool is_over() const;
  uint64_t streams_closed() const { return streams_closed_; }

  // The last `secret` headers never enter the compression table. Nothing if the connection takes no more.
  std::optional<StreamId> send_request(const http::Headers& headers, size_t secret, bool has_body);
  void send_interim(StreamId stream, const http::Headers& headers);
  void send_reply(StreamId stream, const http::Headers& headers, bool has_body);
  void resume(StreamId stream);
  void release(StreamId stream, size_t bytes);  // Both of the following.
  void release_stream(StreamId stream, size_t bytes);
  void release_connection(size_t bytes);
  void reset(StreamId stream, StreamError error);
  void say_farewell();

 private:
  struct Callbacks;

  Listener& listener_;
  nghttp2_session* session_ = nullptr;
  http::Headers arriving_;  // Blocks of headers never interleave.
  size_t arriving_bytes_ = 0;
  uint64_t streams_closed_ = 0;
  bool said_farewell_ = false;
};

}  // namespace airlock::gateway
