#include "http/server.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/defer.h"
#include "base/log.h"
#include "http/responder.h"
#include "http/socket.h"

namespace airlock::http {
namespace {

// A refusal holds its descriptor for a moment. Past this many, connections are closed without a word.
constexpr size_t kMostRefusals = 64;
constexpr Duration kRefusalTime = 1s;
constexpr Duration kPauseAfterAcceptError = 100ms;

// Leaves the first byte unread.
Task<Result<bool>> speaks_tls(const Fd& socket) {
  for (char first = 0;;) {
    CO_TRY(co_await wait_readable_alone(socket));
    const ssize_t count = ::recv(socket.get(), &first, 1, MSG_PEEK);
    if (count > 0) co_return begins_tls(first);
    if (count == 0 || errno != EAGAIN) co_return fail(Code::kUnavailable, "the client left without a word");
  }
}

}  // namespace

Server::Server(const Executor& executor, Clock& clock, Fd listener, Service service, Limits limits,
               std::optional<TlsServer> tls)
    : clock_{clock},
      service_{std::move(service)},
      limits_{limits},
      tls_{std::move(tls)},
      acceptor_{executor},
      connections_{executor},
      turned_away_{executor} {
  acceptor_.spawn(accept_from(std::move(listener)));
}

Task<> Server::stop(Duration grace) {
  co_await acceptor_.cancel_and_join();
  if (grace > 0s) co_await race(wait_until_all_idle(), clock_.sleep(grace));
  co_await turned_away_.cancel_and_join();
  co_await connections_.cancel_and_join();
}

Task<> Server::wait_until_all_idle() {
  while (!std::ranges::all_of(seats_, [](const Seat* seat) { return seat->idle_since.has_value(); })) {
    co_await handler_ended_.wait();
  }
}

bool Server::make_room() {
  if (seats_.size() < limits_.connections) return true;
  const auto longest = std::ranges::min_element(
      seats_, {}, [](const Seat* seat) { return seat->idle_since.value_or(Time::max()); });
  if (longest == seats_.end() || !(*longest)->idle_since) return false;
  (*longest)->evicted.notify_all();
  seats_.erase(longest);
  return true;
}

Task<> Server::wait_until_evicted(Seat& seat) {
  while (seats_.contains(&seat)) co_await seat.evicted.wait();
}

Task<> Server::accept_from(Fd listener) {
  for (bool failing = false;;) {
    auto socket = co_await accept_one(listener);
    if (!socket && !failing) log::warning("{}; trying again until it works", socket.error().message);
    failing = !socket;
    if (failing) {
      co_await clock_.sleep(kPauseAfterAcceptError);  // No event says that a descriptor has come free.
    } else if (*socket && make_room()) {
      connections_.spawn(serve(*std::move(socket)));
    } else if (*socket && turned_away_.size() < kMostRefusals) {
      turned_away_.spawn(turn_away(*std::move(socket)));
    }
  }
}

Task<> Server::serve(Fd socket) {
  Seat seat{.idle_since = clock_.now()};
  seats_.insert(&seat);
  const Defer leave{[&] { seats_.erase(&seat); }};
  co_await race(converse(std::move(socket), seat), wait_until_evicted(seat));
}

Task<Result<std::shared_ptr<Connection>>> Server::open(Fd socket) {
  bool secure = false;
  if (tls_) {
    CO_TRY(secure, co_await speaks_tls(socket));
  }
  const int raw = socket.get();
  auto stream = make_stream(co_await boost::asio::this_coro::executor, std::move(socket));
  if (secure) {
    CO_TRY(stream, co_await tls_->accept(std::move(stream)));
  }
  auto connection = std::make_shared<Connection>(clock_, std::move(stream), limits_.stall_time, raw);
  if (secure || !tls_) co_return connection;

  const Failure plain = fail(Code::kInvalid, "this port speaks only TLS; use https:// in place of http://");
  co_await Responder{connection, service_, limits_}.refuse(400, plain.error());
  co_await connection->linger(kRefusalTime);
  co_return plain;
}

Task<> Server::converse(Fd socket, Seat& seat) {
  const auto opened =
      co_await with_deadline(clock_, limits_.header_time, "shake hands", open(std::move(socket)));
  if (!opened) co_return log::debug("dropped a connection: {}", opened.error().message);
  const std::shared_ptr<Connection>& connection = *opened;
  for (Duration patience = limits_.header_time;; patience = limits_.idle_time) {
    const auto begun = co_await with_deadline(clock_, patience, "wait", connection->wait_for_input());
    if (!begun.value_or(false)) co_return;
    Responder responder{connection, service_, limits_};
    if (!co_await responder.receive_head()) break;
    seat.idle_since.reset();
    co_await responder.answer();
    seat.idle_since = clock_.now();
    handler_ended_.notify_all();
    if (!co_await responder.skip_unread_body()) break;
  }
  co_await connection->linger(limits_.linger_time);
}

Task<> Server::turn_away(Fd socket) {
  const auto opened = co_await with_deadline(clock_, kRefusalTime, "shake hands", open(std::move(socket)));
  if (!opened) co_return;
  const std::shared_ptr<Connection>& connection = *opened;
  Responder responder{connection, service_, limits_};
  responder.common_headers().set("Retry-After", "1");
  co_await responder.refuse(
      503,
      fail(Code::kUnavailable, "the server is at its limit of {} connections", limits_.connections).error());
  co_await connection->linger(kRefusalTime);
}

}  // namespace airlock::http
