// An HTTP/1.1 client on one connection.
#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "base/stream.h"
#include "http/message.h"
#include "http/socket.h"
#include "http/websocket.h"

namespace airlock::http {

class Connection;
class TlsClient;

struct ClientRequest {
  std::string method = "GET";
  std::string target;  // The path and the query, already escaped.
  Headers headers;
  std::string body;
};

// One request at a time. The server is not trusted: a reply's head is at most 64 KiB, and a read or a write
// that makes no progress for `patience` fails with kTimeout. Any other fault of its making is kUnavailable.
class Client {
 public:
  // Gives the next piece of a body, valid until the next call, and an empty one at the end.
  using Source = std::function<Task<Result<std::string_view>>()>;

  struct Upgrade {
    Response response;
    std::unique_ptr<WebSocket> socket;  // Null if the server refused; `response` then says why.
  };

  Client(Clock& clock, std::unique_ptr<Stream> stream, std::string host, Duration patience);

  // With `tls` it speaks HTTPS, and a server that is not trusted is kUnauthenticated.
  static Task<Result<Client>> connect(Clock& clock, Endpoint endpoint, Duration patience,
                                      const TlsClient* tls = nullptr);

  // The whole reply, whatever its status. kTooLarge if its body is past `limit`.
  Task<Result<Response>> fetch(ClientRequest request, size_t limit);

  // The reply's head. Its body is then read with read_body or read_piece.
  Task<Result<Response>> send(ClientRequest request);

  // Likewise, with a body from `source`, chunked unless it has a length. A reply that comes early ends the
  // upload. If `source` fails, the server sees a broken body once this client is dropped.
  Task<Result<Response>> upload(ClientRequest request, std::optional<uint64_t> length, Source source);

  Task<Result<std::string>> read_body(size_t limit);

  // Valid until the next call. Empty only at the true end: a reply that was cut short is an error.
  Task<Result<std::string_view>> read_piece();

  // Whether another request may follow: the last was sent and answered in full, and the server agreed.
  bool reusable() const;

  // The socket takes over the connection. Offer subprotocols in the header Sec-WebSocket-Protocol. A send
  // may be held back for a day; it is a receive that notices a server whose heartbeats have stopped.
  Task<Result<Upgrade>> upgrade(std::string target, Headers headers, size_t message_limit);

 private:
  Result<std::string> begin(const ClientRequest& request, std::optional<uint64_t> length);
  Task<Result<Response>> send_body(std::optional<uint64_t> length, Source source);
  Task<Result<Response>> read_head(bool head_only);

  std::shared_ptr<Connection> connection_;
  std::string host_;
  Duration patience_;
  bool sent_whole_ = false;
  bool reusable_ = true;  // Once the reply's body has been read.
};

}  // namespace airlock::http
