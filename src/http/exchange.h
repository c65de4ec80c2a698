// One request and its reply, as a handler sees them.
#pragma once

#include <cstdint>
#include <functional>

#include "base/duplex.h"
#include "http/events.h"
#include "http/message.h"
#include "http/websocket.h"

namespace airlock::http {

// A handler reads as much of the body as it wants, and then does one of reply, start_body, start_events,
// upgrade and tunnel. The body cannot be read after that, but see read_while_replying. A reply to HEAD loses
// its body here: handlers need not care.
//
// The handler is cancelled when its client goes away, or shuts down its sending side, which looks the same:
// at once from start_body or start_events on, and before that from Limits::hang_up_grace after the end of the
// body was read. So work that must not be left half done needs an owner other than the handler.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const Request& request() const = 0;

  // The peer's IP address, or empty.
  virtual std::string client_address() const = 0;

  // What Content-Length promised; 0 with no body, and nothing for a chunked one.
  virtual std::optional<uint64_t> body_length() const = 0;

  // The first read answers "Expect: 100-continue". Errors: kTooLarge past `limit`, kInvalid for broken
  // framing or a body cut short, kTimeout for a stall, kUnavailable for a lost connection.
  virtual Task<Result<std::string>> read_body(size_t limit) = 0;

  // The next piece, of at most 256 KiB, valid until the next call on this exchange. Empty only at the true
  // end.
  virtual Task<Result<std::string_view>> read_piece() = 0;

  // Lets one task go on with read_piece while another replies. It must then read to the end of the body, or
  // until the reply is over: only from there on does the server watch for a hang-up.
  virtual void read_while_replying() = 0;

  // Headers that go on the reply, whichever it turns out to be; a request id, say.
  virtual Headers& common_headers() = 0;

  // Gives the body, either way, Limits::stream_stall_time: for one that is a stream of messages.
  virtual void allow_long_pauses() = 0;

  // `listener` is told the status, just before the head of the reply is sent. Null takes it away again.
  virtual void on_reply(std::function<void(int status)> listener) = 0;

  // Whether it is too late for another reply.
  virtual bool replied() const = 0;

  virtual Task<Result<>> reply(Response response) = 0;

  // A streamed reply, chunked unless it has a length. It ends cleanly when the handler returns success; an
  // error, a cancellation or a wrong length leaves it visibly broken. After the head of a reply to HEAD, the
  // handler is cancelled. Writes wait for the client, and copy no large piece.
  virtual Task<Result<>> start_body(int status, Headers headers, std::optional<uint64_t> length) = 0;
  virtual Task<Result<>> write(std::string_view piece) = 0;

  // Likewise, as text/event-stream. The server sends the keep-alive comments.
  virtual Task<Result<>> start_events(int status, Headers headers) = 0;
  virtual Task<Result<>> send_event(Event event) = 0;

  // Fails with kInvalid, having sent nothing, unless this is a WebSocket handshake. `subprotocol` is empty or
  // one of request().headers.list("Sec-WebSocket-Protocol"). The socket belongs to the exchange. The server
  // sends heartbeats, cancels the handler when one fails, and closes it when the handler returns: with 1000,
  // or with 1011 for an error.
  virtual Task<Result<WebSocket*>> upgrade(std::string subprotocol, size_t message_limit) = 0;

  // Answers 101 with `headers`, which name the protocol, and relays between the client and `other`. Fails
  // with kInvalid, having sent nothing, unless the request is in HTTP/1.1 and its body has been read.
  virtual Task<Result<>> tunnel(Headers headers, Duplex& other) = 0;
};

}  // namespace airlock::http
