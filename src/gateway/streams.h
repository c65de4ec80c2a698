// Accepts the guest's TCP connections.
#pragma once

#include "gateway/context.h"

namespace airlock::gateway {

inline constexpr size_t kMostConnections = 512;

class Streams {
 public:
  // The socket is kStreamsFd.
  Streams(Context& context, Fd socket) : context_{context}, socket_{std::move(socket)} {}

  // While it does not listen, the guest's connections are refused at once.
  Result<> set_listening(bool wanted);
  Task<Result<>> run();

  // Serves a connection that was made to `dialled`.
  void take(Fd connection, egress::Endpoint dialled);
  size_t size() const { return calls_.size(); }
  Task<> close() { return calls_.cancel_and_join(); }

 private:
  Task<> serve(Fd connection, egress::Endpoint dialled);
  Task<> give_memory_back();

  Context& context_;
  Fd socket_;
  bool is_listening_ = false;
  uint64_t ended_ = 0;
  Notifier changed_;
  TaskGroup calls_{context_.executor};
};

}  // namespace airlock::gateway
