// One end of a connection, in the clear or under TLS.
#pragma once

#include <openssl/bio.h>

#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/fd.h"
#include "base/task.h"
#include "gateway/buffer.h"

namespace airlock::gateway {

// How long to go on reading from a peer that takes no more, since it may have said why.
inline constexpr Duration kLingerLimit = 5s;

struct SslFree {
  void operator()(SSL* ssl) const;
};
using Ssl = std::unique_ptr<SSL, SslFree>;

// One task may read while others write. No call but fill_within() has a deadline.
class Channel {
 public:
  Channel(const Executor& executor, Fd socket);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();  // Resets the connection unless it was finished, so that a cut never looks like an end.

  // What has arrived and was not consumed. It stays in place until the next fill().
  std::string_view input() const { return input_.data(); }
  void consume(size_t count) { input_.consume(count); }

  // Adds to the input, or gives false at its end. Cancelling this loses nothing.
  Task<Result<bool>> fill();
  Task<std::optional<Result<bool>>> fill_within(Clock& clock, Duration patience);  // Or nothing.
  Task<Result<>> discard_input();                                                  // Up to its end.
  uint64_t bytes_received() const { return bytes_received_; }

  // Whether TLS ended without the peer's saying so, which a third party can bring about.
  bool was_truncated() const { return truncated_; }

  // Flush before queueing more than one fill's worth: that is what bounds the queue.
  void queue(std::string_view data);
  Task<Result<>> flush();

  // Flushes, and ends the output. The input goes on.
  Task<Result<>> finish(bool as_truncated = false);

  // Shakes hands, taking the input so far for the peer's first bytes. A client may do so a second time, for
  // a peer beyond the proxy that it shook hands with first.
  Task<Result<>> start_tls(Ssl ssl);
  std::string_view negotiated_protocol() const;

  // Resets the connection now. Nothing more is sent or read, and every call fails.
  void cut();

 private:
  struct Socket;

  static const BIO_METHOD* transport();
  static const BIO_METHOD* tunnel();
  bool has_undecrypted() const;
  Result<bool> decrypt();
  void seal(std::string_view data);
  size_t send_now(std::string_view data);
  Failure tls_failure() const;

  std::unique_ptr<Socket> socket_;
  Ssl outer_;  // What `ssl_` runs inside, if anything.
  Ssl ssl_;
  Buffer input_;
  Buffer encrypted_input_;
  std::string queued_;  // Small pieces, which will share a record and a packet.
  std::string unsent_;  // As it goes on the wire.
  int error_ = 0;       // Of the output.
  std::optional<Failure> tls_fault_;
  uint64_t bytes_received_ = 0;
  bool ended_ = false;
  bool truncated_ = false;
  bool finished_ = false;
};

}  // namespace airlock::gateway
