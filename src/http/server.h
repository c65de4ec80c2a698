// An HTTP/1.1 server, plain or over TLS.
#pragma once

#include <functional>
#include <set>

#include "base/clock.h"
#include "base/fd.h"
#include "http/exchange.h"
#include "http/tls.h"

namespace airlock::http {

struct Limits {
  size_t header_bytes = 64 * kKiB;     // The request line and the headers; 431 past it.
  size_t connections = 2048;           // Past it the longest idle one is closed, or else 503.
  Duration header_time = 30s;          // To send a request's head; 408 past it. Likewise for a handshake.
  Duration idle_time = 620s;           // Between requests. Some clients reuse a connection after 300 s.
  Duration stall_time = 120s;          // For a body, either way, that does not move at all.
  Duration stream_stall_time = 24h;    // Likewise for events and WebSockets, whose reader may be a pager.
  Duration keep_alive_interval = 15s;  // Between comments on an event stream, and between heartbeats.
  Duration hang_up_grace = 5s;         // For a handler to answer a client that has stopped sending.
  Duration linger_time = 30s;  // To discard what a client still sends, so that it gets an early reply.
};

struct Service {
  // An error from a handler that has not replied is logged and becomes a 500.
  std::function<Task<Result<>>(Exchange&)> handle;

  // Shapes the replies that the server makes by itself: 400, 408, 417, 431, 500 and 503. Plain text if unset.
  std::function<Response(int status, const Error&)> refuse;

  // Whether a request is for another server, which alone judges its URL. It may then have no segments or
  // query.
  std::function<bool(const Headers&)> passes_on;
};

class Connection;

class Server {
 public:
  // Accepts from now on. `listener` comes from listen() in http/socket.h.
  Server(const Executor& executor, Clock& clock, Fd listener, Service service, Limits limits = {},
         std::optional<TlsServer> tls = {});

  // Stops accepting, gives handlers `grace` to end, cancels the rest and waits for them. Await it before
  // destroying the server.
  Task<> stop(Duration grace = {});

 private:
  // One connection's place under the limit. It is idle whenever no handler runs on it: between requests,
  // during a handshake or a head, and while input is being discarded.
  struct Seat {
    std::optional<Time> idle_since;
    Notifier evicted;
  };

  bool make_room();
  Task<> wait_until_evicted(Seat& seat);
  Task<> wait_until_all_idle();
  Task<> accept_from(Fd listener);
  Task<> serve(Fd socket);
  Task<Result<std::shared_ptr<Connection>>> open(Fd socket);
  Task<> converse(Fd socket, Seat& seat);
  Task<> turn_away(Fd socket);

  Clock& clock_;
  Service service_;
  Limits limits_;
  std::optional<TlsServer> tls_;
  std::set<Seat*> seats_;
  Notifier handler_ended_;
  TaskGroup acceptor_;
  TaskGroup connections_;
  TaskGroup turned_away_;
};

}  // namespace airlock::http
