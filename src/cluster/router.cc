#include "cluster/router.h"

#include "api/e2b/control_plane.h"
#include "api/e2b/wire.h"
#include "api/ingress/address.h"
#include "api/native/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/relayed.h"
#include "http/proxy.h"

namespace airlock::cluster {
namespace {

// Two replicas that disagree on an owner pass a request back and forth this often, and then it waits.
constexpr int kMostHops = 2;

constexpr Duration kTimeToConnect = 5s;
constexpr Duration kTimeForLastWords = 3s;

// A shard has had the request, and may have done it. That is no reason to hesitate if doing it twice is safe.
Result<> in_doubt(const http::Exchange& exchange, Result<> outcome) {
  const http::Request& request = exchange.request();
  if (outcome || request.method == "GET" || request.headers.get("Idempotency-Key")) return outcome;
  return api::with_detail(Failure{outcome.error()}, api::native::kMayHaveWritten, "true");
}

Task<Result<std::unique_ptr<Stream>>> dial_replica(const link::Trust& trust, std::string address) {
  CO_TRY(http::Endpoint replica, http::parse_endpoint(address));
  CO_TRY(auto channel, co_await link::Channel::connect(trust, std::move(replica)));
  co_return std::move(channel);
}

}  // namespace

Router::Router(Directory& directory, Signers& signers, Owners& owners, const ShardMeans& means)
    : directory_{directory},
      signers_{signers},
      owners_{owners},
      means_{means},
      replicas_{means.clock, std::bind_front(dial_replica, std::cref(means.trust))} {}

Task<Result<>> Router::handle(http::Exchange& exchange) {
  co_return co_await conclude(exchange, co_await route(exchange, 0));
}

Task<Result<>> Router::route(http::Exchange& exchange, int hops) {
  const Clue clue = Clue::of(exchange.request(), means_.api.domain);
  std::optional<int> shard;
  if (clue.is_only_signed) {
    CO_TRY(shard, co_await signers_.find_shard(exchange.request()));
  }
  if (!shard) {
    CO_TRY(shard, co_await directory_.find_shard(clue));
  }
  if (shard) co_return co_await deliver(exchange, *shard, hops);
  for (int any = 0; any < store::kShards; ++any) {
    if (const auto here = owners_.local(any)) co_return co_await here->handle(exchange);
  }
  co_return fail(Code::kUnavailable, "this replica owns no shard, and so has no metrics");
}

// The header is "HOPS,CLIENT". It names no shard: a client can have headers dropped on the way, by listing
// them in Connection, and the shard must be that of the request as it is here.
Task<Result<>> Router::handle_relayed(http::Exchange& exchange) {
  const auto parts = split(exchange.request().headers.get(kRouteHeader).value_or(""), ',');
  if (parts.size() != 2) co_return co_await exchange.reply({.status = 400});
  Relayed relayed{exchange, std::string{parts[1]}};
  co_return co_await conclude(relayed,
                              co_await route(relayed, parse_number<int>(parts[0]).value_or(kMostHops)));
}

// Nothing of the request has been read until it is handled or passed on, so it can wait for any owner.
Task<Result<>> Router::deliver(http::Exchange& exchange, int shard, int hops) {
  Result<> outcome = moving();
  for (const Time deadline = means_.clock.now() + kPatience; means_.clock.now() < deadline;) {
    if (const auto here = owners_.local(shard)) co_return in_doubt(exchange, co_await here->handle(exchange));
    if (const auto row = owners_.elsewhere(shard); row && hops < kMostHops) {
      std::optional<Result<http::Pool::Line>> owner;
      co_await race(store_in(owner, connect(*row)), wait_until_moved(*row));
      if (owner && *owner) co_return co_await pass_on(exchange, **std::move(owner), *row, hops + 1);
      if (owner) outcome = while_doing("reach the replica that has this tenant", owner->error());
    }
    CO_TRY(owners_.outcome());  // No owner can change without the database.
    co_await race(owners_.wait_for_change(), means_.clock.sleep(deadline - means_.clock.now()));
  }
  co_return outcome;
}

Task<Result<http::Pool::Line>> Router::connect(store::ShardRow owner) {
  return with_deadline(means_.clock, kTimeToConnect, "connect", replicas_.take(std::move(owner.address)));
}

Task<> Router::wait_until_moved(store::ShardRow row) {
  while (owners_.epoch_of(row.shard) == row.epoch) co_await owners_.wait_for_move();
}

// An owner that has lost its shard ends its requests, or passes them on. One that is cut off never will.
Task<> Router::wait_until_abandoned(store::ShardRow row) {
  while (owners_.may_be_present(row.owner.value_or(0)) || owners_.epoch_of(row.shard) == row.epoch) {
    co_await owners_.wait_for_move();
  }
  co_await means_.clock.sleep(kTimeForLastWords);
}

Task<Result<>> Router::pass_on(http::Exchange& exchange, http::Pool::Line owner, store::ShardRow row,
                               int hops) {
  const std::string client = exchange.client_address();
  const std::string route = fmt::format("{},{}", hops, client.empty() ? "-" : client);
  const http::Forwarding forwarding{.target = exchange.request().target,
                                    .edit_request =
                                        [&](http::Headers& headers) {
                                          headers.remove(kRouteHeader);
                                          headers.add(kRouteHeader, route);
                                        },
                                    .edit_reply = [](http::Headers&) {}};
  exchange.allow_long_pauses();  // The owner keeps the limits that the route has.
  std::optional<Result<>> outcome;
  co_await race(store_in(outcome, http::forward(exchange, replicas_, std::move(owner), forwarding)),
                wait_until_abandoned(row));
  co_return in_doubt(exchange, outcome.value_or(moving()));
}

Task<Result<>> Router::conclude(http::Exchange& exchange, Result<> outcome) const {
  if (outcome || exchange.replied()) co_return outcome;
  const http::Request& request = exchange.request();
  const Code code = outcome.error().code;
  const int status = code == Code::kInvalid ? 400 : code == Code::kExhausted ? 429 : 503;
  if (status == 503) outcome.error().code = Code::kUnavailable;
  log::debug("a request could not reach its shard: {}", outcome.error().message);
  const bool is_for_e2b =
      api::ingress::find_address(request.headers, means_.api.domain).value_or(std::nullopt) ||
      api::e2b::envd::is_signed(request) ||
      (!request.segments.empty() && api::e2b::ControlPlane::serves(request));
  http::Response response = is_for_e2b ? api::e2b::error_response(status, outcome.error().message)
                                       : api::Api::refuse(status, outcome.error());
  if (is_for_e2b && api::native::is_retryable(outcome.error())) response.headers.set("Retry-After", "1");
  co_return co_await exchange.reply(std::move(response));
}

}  // namespace airlock::cluster
