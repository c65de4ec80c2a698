#include "http/server.h"

#include <sys/socket.h>

#include "base/log.h"
#include "http/responder.h"

namespace airlock::http {
namespace {

// A refusal holds its descriptor for a moment. Past this many, connections are closed without a word.
constexpr size_t kMostRefusals = 64;
constexpr Duration kRefusalTime = 1s;
constexpr Duration kPauseAfterAcceptError = 100ms;

Task<std::shared_ptr<Connection>> open_connection(Clock& clock, Fd socket, Duration stall_time) {
  const int raw = socket.get();
  auto stream = make_stream(co_await boost::asio::this_coro::executor, std::move(socket));
  co_return std::make_shared<Connection>(clock, std::move(stream), stall_time, raw);
}

// Empty if the connection was lost before it could be taken.
Task<Result<Fd>> accept_one(const Fd& listener) {
  CO_TRY(co_await wait_readable(listener));
  Fd socket{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!socket && errno != EAGAIN && errno != ECONNABORTED) co_return errno_error("accept a connection");
  co_return socket;
}

}  // namespace

Server::Server(const Executor& executor, Clock& clock, Fd listener, Service service, Limits limits)
    : clock_{clock},
      service_{std::move(service)},
      limits_{limits},
      acceptor_{executor},
      connections_{executor},
      turned_away_{executor} {
  acceptor_.spawn(accept_from(std::move(listener)));
}

Task<> Server::stop() {
  co_await acceptor_.cancel_and_join();
  co_await turned_away_.cancel_and_join();
  co_await connections_.cancel_and_join();
}

Task<> Server::accept_from(Fd listener) {
  for (bool failing = false;;) {
    auto socket = co_await accept_one(listener);
    if (!socket && !failing) log::warning("{}; trying again until it works", socket.error().message);
    failing = !socket;
    if (failing) {
      co_await clock_.sleep(kPauseAfterAcceptError);  // No event says that a descriptor has come free.
    } else if (*socket && connections_.size() < limits_.connections) {
      connections_.spawn(serve(*std::move(socket)));
    } else if (*socket && turned_away_.size() < kMostRefusals) {
      turned_away_.spawn(turn_away(*std::move(socket)));
    }
  }
}

Task<> Server::serve(Fd socket) {
  const auto connection = co_await open_connection(clock_, std::move(socket), limits_.stall_time);
  for (Duration patience = limits_.header_time;; patience = limits_.idle_time) {
    const auto begun = co_await with_deadline(clock_, patience, "wait", connection->wait_for_input());
    if (!begun.value_or(false)) co_return;
    if (!co_await Responder{connection, service_, limits_}.run()) break;
  }
  co_await connection->linger(limits_.linger_time);
}

Task<> Server::turn_away(Fd socket) {
  const auto connection = co_await open_connection(clock_, std::move(socket), limits_.stall_time);
  Responder responder{connection, service_, limits_};
  responder.common_headers().set("Retry-After", "1");
  co_await responder.refuse(
      503,
      fail(Code::kUnavailable, "the server is at its limit of {} connections", limits_.connections).error());
  co_await connection->linger(kRefusalTime);
}

}  // namespace airlock::http
