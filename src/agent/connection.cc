#include "agent/connection.h"

#include "agent/screen.h"
#include "model/link_broken.h"
#include "wire/refusal.h"

namespace airlock::agent {
namespace {

Failure broken(const Error& cause) {
  Failure failure =
      fail(Code::kUnavailable, "the connection to the sandbox's agent broke: {}", cause.message);
  return is_link_broken(cause) ? link_broken(failure.error()) : failure;
}

}  // namespace

Failure nonsense(std::string_view what) {
  return fail(Code::kUnavailable, "the sandbox's agent sent {}", what);
}

Failure no_connection() {
  return fail(Code::kUnavailable, "the connection to the sandbox's agent has ended");
}

Result<wire::Reply> Connection::parse_reply(const wire::Frame& frame) const {
  if (frame.kind != wire::Frame::Kind::kMessage) return nonsense("a malformed reply");
  TRY(screen_reply(frame.body, call_));
  wire::Reply reply;
  if (!reply.ParseFromArray(frame.body.data(), static_cast<int>(frame.body.size()))) {
    return nonsense("a malformed reply");
  }
  if (reply.has_refusal()) return Failure{wire::to_error(reply.refusal())};
  return reply;
}

Task<Result<>> Connection::call(const wire::Request& request, Listener listener,
                                std::optional<Duration> limit) {
  if (!in_step()) co_return no_connection();
  std::string bytes;
  CO_TRY(wire::append_frame(bytes, request));
  call_ = request.call_case();
  in_call_ = true;
  if (!limit) co_return co_await converse(std::move(bytes), std::move(listener));
  co_return co_await with_deadline(clock_, *limit, "wait for the sandbox's agent",
                                   converse(std::move(bytes), std::move(listener)));
}

Task<Result<>> Connection::converse(std::string request, Listener listener) {
  if (const auto sent = co_await stream_->write(request); !sent) co_return broken(sent.error());
  while (in_call_) {
    CO_TRY(const wire::Frame frame, co_await receive());
    const auto reply = parse_reply(frame);
    if (!reply) {
      // A refusal ends the call in good order, except that a guest with too many connections then hangs up.
      const Code code = reply.error().code;
      in_call_ = code == Code::kUnavailable || code == Code::kExhausted;
      co_return Failure{reply.error()};
    }
    CO_TRY(const bool last, listener(*reply, frame.body.size()));
    in_call_ = !last;
  }
  co_return Result<>{};
}

Task<Result<>> Connection::send_data(std::string_view data, Duration limit) {
  if (!in_step()) co_return no_connection();
  const wire::FrameHeader header = wire::frame_header(wire::Frame::Kind::kData, data.size());
  outgoing_data_.assign(header.data(), header.size()).append(data);
  in_call_ = true;
  const auto sent =
      co_await with_deadline(clock_, limit, "send to the sandbox's agent", stream_->write(outgoing_data_));
  if (!sent) co_return sent.error().code == Code::kTimeout ? sent : broken(sent.error());
  in_call_ = false;
  co_return Result<>{};
}

Task<Result<wire::Frame>> Connection::receive() {
  while (true) {
    const auto frame = decoder_.next();
    if (!frame) co_return nonsense(frame.error().message);
    if (*frame) co_return **frame;
    const auto count = co_await stream_->read_some(decoder_.space());
    if (!count) co_return broken(count.error());
    if (*count == 0) co_return no_connection();
    decoder_.filled(*count);
  }
}

Task<Result<wire::Reply>> Connection::receive_reply() {
  CO_TRY(const wire::Frame frame, co_await receive());
  co_return parse_reply(frame);
}

}  // namespace airlock::agent
