// A replica of the control plane, whole. It keeps nothing that the database does not have.
#pragma once

#include <memory>

#include "api/options.h"
#include "base/loop.h"
#include "control/control.h"
#include "http/exchange.h"

namespace airlock::cluster {

class Replica {
 public:
  struct Options {
    std::string database;  // Its URL.
    std::string first_key;
    Path scratch;
    Duration lease = 90s;
    Fd listener;          // For nodes and other replicas...
    std::string address;  // ...which dial this.
    control::Options control;
    api::Options api;
  };

  // Brings the database's schema up to date, and fails if the cluster has another master key.
  static Task<Result<std::unique_ptr<Replica>>> join(Clock& clock, Workers& workers, Options options);
  ~Replica();

  // A client's request.
  Task<Result<>> handle(http::Exchange& exchange);

  // Hands its shards to the others. Requests that come meanwhile still find them. Then await close(), once no
  // client's request is under way.
  Task<> leave();
  Task<> close();

 private:
  struct Parts;
  explicit Replica(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock::cluster
