#include "gateway/door.h"

#include "base/packet.h"
#include "gateway/sockets.h"
#include "wire/frame.h"

namespace airlock::gateway {
namespace {

Task<Result<>> tell(Channel& node, wire::FromGateway message) {
  CO_TRY(const std::string frame, wire::to_frame(message));
  node.queue(frame);
  co_return co_await node.flush();
}

}  // namespace

Task<Result<>> Door::run() { return first_of(admit_nodes(), until_broken()); }

Task<Result<>> Door::until_broken() {
  while (health_) co_await broke_.wait();
  co_return health_;
}

Task<Result<>> Door::admit_nodes() {
  while (true) {
    CO_TRY(co_await wait_for_input(context_.clock, socket_));
    auto packet = receive_packet(socket_);
    if (!packet && packet.error().code == Code::kExhausted) continue;
    if (!packet) co_return Failure{packet.error()};
    if (packet->fds.size() != 2) continue;
    co_await conversation_.cancel_and_join();
    context_.tls.set_roots(std::move(packet->fds[1]));
    conversation_.spawn(converse(std::move(packet->fds[0])));
  }
}

Task<> Door::converse(Fd stream) {
  Channel node{context_.executor, std::move(stream)};
  context_.journal.forget_listener();
  if (co_await tell(node, wire::GatewayHello{.build = build_}))
    std::ignore = co_await first_of(answer(node), announce(node));
}

Task<Result<>> Door::announce(Channel& node) {
  while (true) {
    co_await context_.journal.wait_for_news();
    CO_TRY(co_await tell(node, wire::DecisionsPending{}));
  }
}

Task<Result<>> Door::answer(Channel& node) {
  wire::FrameDecoder frames;
  while (true) {
    CO_TRY(const auto frame, frames.next());
    if (frame) {
      auto reply = obey(frame->body);
      if (!reply) {
        health_ = Failure{reply.error()};
        broke_.notify_all();
        co_return health_;
      }
      CO_TRY(co_await tell(node, *std::move(reply)));
    } else if (node.input().empty()) {
      CO_TRY(const bool more, co_await node.fill());
      if (!more) co_return Result<>{};
    } else {
      const std::span<char> space = frames.space();
      const size_t count = node.input().copy(space.data(), space.size());
      frames.filled(count);
      node.consume(count);
    }
  }
}

Result<wire::FromGateway> Door::obey(std::string_view frame) {
  TRY(wire::ToGateway order, wire::parse_to_gateway(frame));
  auto* const setup = std::get_if<wire::GatewaySetup>(&order);
  if (setup == nullptr) return context_.journal.take();
  if (build_.empty()) build_ = std::move(setup->build);
  context_.tls.set_issuer(std::move(setup->certificate), std::move(setup->key));
  context_.gatekeeper.update(std::move(setup->platform), std::move(setup->grant));
  TRY(streams_.set_listening(context_.gatekeeper.grant().policy.has_value()));
  return wire::SetupDone{};
}

}  // namespace airlock::gateway
