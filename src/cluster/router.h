// Takes each request to its shard, here or on another replica.
#pragma once

#include "cluster/directory.h"
#include "cluster/signers.h"
#include "http/pool.h"

namespace airlock::cluster {

class Router {
 public:
  // How long a request waits for a shard that is between two owners.
  static constexpr Duration kPatience = 15s;

  Router(Directory& directory, Signers& signers, Owners& owners, const ShardMeans& means);

  // Never ends.
  Task<> close_unused_connections() { return replicas_.close_unused(); }

  // From a client.
  Task<Result<>> handle(http::Exchange& exchange);

  // From another replica: one that has kRouteHeader.
  Task<Result<>> handle_relayed(http::Exchange& exchange);

 private:
  Task<Result<>> route(http::Exchange& exchange, int hops);
  Task<Result<>> deliver(http::Exchange& exchange, int shard, int hops);
  Task<Result<>> pass_on(http::Exchange& exchange, http::Pool::Line owner, store::ShardRow row, int hops);
  Task<Result<http::Pool::Line>> connect(store::ShardRow owner);
  Task<> wait_until_moved(store::ShardRow row);
  Task<> wait_until_abandoned(store::ShardRow row);
  Task<Result<>> conclude(http::Exchange& exchange, Result<> outcome) const;

  Directory& directory_;
  Signers& signers_;
  Owners& owners_;
  const ShardMeans& means_;
  http::Pool replicas_;
};

}  // namespace airlock::cluster
