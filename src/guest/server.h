// Accepts the host's connections, and serves each on a thread of its own.
#pragma once

#include <mutex>
#include <set>

#include "guest/peer.h"
#include "guest/supervisor.h"
#include "guest/trust_store.h"

namespace airlock::guest {

// Lives as long as the guest: its threads are never joined.
class Server {
 public:
  Server(Fd listener, Supervisor& supervisor, TrustStore& trust)
      : listener_{std::move(listener)}, supervisor_{supervisor}, trust_{trust} {}

  void start();

 private:
  void add_thread();
  void accept_and_serve();
  void serve(Peer& peer, bool crowded);
  Result<> relay_port(Peer& peer, uint32_t port);
  Answer answer(Peer& peer, const wire::Request& request);
  Answer resume(const Peer& caller, const wire::Resume& request);

  Fd listener_;
  Supervisor& supervisor_;
  TrustStore& trust_;

  std::mutex mutex_;
  std::set<const Peer*> peers_;
  size_t relays_ = 0;  // Among the peers.
  size_t idle_threads_ = 0;
};

}  // namespace airlock::guest
