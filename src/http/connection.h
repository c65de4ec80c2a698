// A stream that carries HTTP messages, at either end: buffering, framing and stalls. Internal to this folder.
#pragma once

#include "base/clock.h"
#include "base/stream.h"
#include "http/parser.h"

namespace airlock::http {

// One read and one write may be under way at the same time. Unless it says otherwise, a call fails with
// kTimeout once nothing has moved, in either direction, for the stall time (or up to twice that).
class Connection {
 public:
  // `socket` is the TCP socket under the stream, or -1.
  Connection(Clock& clock, std::unique_ptr<Stream> stream, Duration stall_time, int socket = -1);

  Clock& clock() const { return clock_; }
  int socket() const { return socket_; }
  Duration read_stall_time() const { return read_stall_time_; }
  void set_stall_times(Duration reading, Duration writing);

  // Neither has a deadline. The first gives false if the peer hangs up instead.
  Task<Result<bool>> wait_for_input();
  Task<Result<Head>> read_head(Parser::Kind kind, size_t limit);

  Task<Result<std::string_view>> read_piece();
  Task<Result<std::string>> read_body(size_t limit);
  bool body_done() const { return !parser_ || parser_->done(); }

  // The last message has been read, with nothing behind it, and no write was cut short.
  bool is_between_messages() const { return body_done() && buffered().empty() && !torn_; }

  // For the protocol that follows an upgrade.
  Task<Result<size_t>> read_raw(std::span<char> into);

  // Ends when the peer does, with no deadline. Keeps a pipelined request, and discards an unread body.
  Task<> wait_for_hang_up();

  // Small parts are joined, and large ones are not copied. After a write that failed or was cancelled, all
  // fail.
  Task<Result<>> write(std::string_view first, std::string_view second = {}, std::string_view third = {});
  Task<Result<>> write_chunk(std::string_view piece);  // An empty one ends the body.

  // Whether the peer's machine has all that was written, read or not.
  bool all_delivered() const;

  // While set, closing resets the connection: the only way to break a body that ends with it.
  void set_reset_on_close(bool reset);

  // Both end this direction. Over TLS only the second tells the peer that nothing was cut off, so the first
  // is for a protocol that has said so itself.
  void stop_sending();
  Task<> finish_sending();

  // Closing with unread input resets the connection, and the peer may then lose the reply. This avoids that.
  Task<> linger(Duration limit);

 private:
  std::string_view buffered() const { return std::string_view{buffer_}.substr(start_, end_ - start_); }
  Task<Result<size_t>> receive(std::span<char> into);
  Task<Result<size_t>> fill();
  Task<> discard_input();
  Task<> finish_and_discard_input();
  Task<Result<>> send(std::span<const std::string_view> parts);
  bool peer_took_more();

  template <typename T>
  Task<Result<T>> fail_on_stall(std::string_view doing, Duration limit);

  Clock& clock_;
  std::unique_ptr<Stream> stream_;
  Duration read_stall_time_;
  Duration write_stall_time_;
  int socket_;
  std::optional<Parser> parser_;
  std::optional<uint64_t> body_length_;
  std::string buffer_;
  size_t start_ = 0;
  size_t end_ = 0;
  uint64_t moved_ = 0;
  uint64_t acknowledged_ = 0;
  bool torn_ = false;
  bool reset_on_close_ = false;
};

// The lines of `headers`, without those that frame a message.
Result<std::string> format_headers(const Headers& headers);

// The header that frames a body: its length, or else that it is chunked.
std::string format_framing(std::optional<uint64_t> length);

}  // namespace airlock::http
