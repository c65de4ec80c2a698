// One connection to one gateway process, which may be hostile.
#pragma once

#include <memory>

#include "base/stream.h"
#include "wire/frame.h"
#include "wire/gateway.h"

namespace airlock::node {

// One send and one receive may be under way at a time. Neither has a deadline, and any failure is final.
class GatewayConnection {
 public:
  // Passes a new stream, and `roots`, through the door.
  static Result<GatewayConnection> open(const Executor& executor, Fd door, const Fd& roots);

  Task<Result<>> send(wire::ToGateway message);

  // Only what the protocol allows at this point, so a gateway cannot send faster than it is asked.
  Task<Result<wire::FromGateway>> receive();

  bool awaits_answer() const { return awaits_hello_ || awaits_setup_done_ || awaits_decisions_; }

 private:
  GatewayConnection(Fd door, std::unique_ptr<Stream> stream)
      : door_{std::move(door)}, stream_{std::move(stream)} {}

  Task<Result<wire::FromGateway>> read_message();
  bool accept(const wire::FromGateway& message);

  Fd door_;  // Only until the hello.
  std::unique_ptr<Stream> stream_;
  wire::FrameDecoder decoder_;
  bool awaits_hello_ = true;
  bool awaits_setup_done_ = false;
  bool awaits_decisions_ = false;
  bool has_announced_ = false;
};

}  // namespace airlock::node
