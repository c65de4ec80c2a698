#include "node/gateway_connection.h"

#include <sys/socket.h>

#include <array>

#include "base/packet.h"
#include "base/text.h"

namespace airlock::node {
namespace {

// Enough for the largest frame, and too few for one that comes a byte at a time to keep the server busy.
constexpr int kMostReadsPerFrame = 1024;

Failure why_it_ended(const Fd& door) {
  const auto reason = door ? receive_packet(door) : Result<Packet>{};
  if (!reason || reason->bytes.empty()) return fail(Code::kUnavailable, "the gateway has ended");
  return fail(Code::kUnavailable, "the gateway could not start: {}", printable(reason->bytes));
}

}  // namespace

Result<GatewayConnection> GatewayConnection::open(const Executor& executor, Fd door, const Fd& roots) {
  TRY(auto ends, make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK));
  TRY(Fd copy, duplicate(roots.get()));
  const std::array passed{std::move(ends.second), std::move(copy)};
  if (!send_packet(door, "+", passed)) return why_it_ended(door);
  return GatewayConnection{std::move(door), make_stream(executor, std::move(ends.first))};
}

Task<Result<>> GatewayConnection::send(wire::ToGateway message) {
  CO_TRY(const std::string frame, wire::to_frame(message));
  (std::holds_alternative<wire::GatewaySetup>(message) ? awaits_setup_done_ : awaits_decisions_) = true;
  if (!co_await stream_->write(frame)) co_return why_it_ended(door_);
  co_return Result<>{};
}

Task<Result<wire::FromGateway>> GatewayConnection::receive() {
  CO_TRY(wire::FromGateway message, co_await read_message());
  if (!accept(message)) co_return fail(Code::kUnavailable, "the gateway spoke out of turn");
  door_.reset();
  if (decoder_.empty()) decoder_ = {};  // Its buffer may have grown, and there is one for each sandbox.
  co_return message;
}

Task<Result<wire::FromGateway>> GatewayConnection::read_message() {
  for (int reads = 0; reads <= kMostReadsPerFrame; ++reads) {
    const auto frame = decoder_.next();
    if (!frame) co_return fail(Code::kUnavailable, "the gateway sent {}", frame.error().message);
    if (*frame) co_return wire::parse_from_gateway((*frame)->body);
    const auto count = co_await stream_->read_some(decoder_.space());
    if (!count || *count == 0) co_return why_it_ended(door_);
    decoder_.filled(*count);
  }
  co_return fail(Code::kUnavailable, "the gateway sent a frame in too many pieces");
}

bool GatewayConnection::accept(const wire::FromGateway& message) {
  if (std::holds_alternative<wire::GatewayHello>(message)) return std::exchange(awaits_hello_, false);
  if (awaits_hello_) return false;
  if (std::holds_alternative<wire::SetupDone>(message)) return std::exchange(awaits_setup_done_, false);
  if (std::holds_alternative<wire::DecisionsPending>(message)) return !std::exchange(has_announced_, true);
  has_announced_ = false;
  return std::exchange(awaits_decisions_, false);
}

}  // namespace airlock::node
