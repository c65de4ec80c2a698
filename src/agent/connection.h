// Frames to and from one guest. For use inside this component only.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/stream.h"
#include "wire/frame.h"
#include "wire/guest.pb.h"

namespace airlock::agent {

// What the guest said is not what the protocol allows.
Failure nonsense(std::string_view what);

class Connection {
 public:
  // Takes each reply to a call, with the size that it had on the wire, and says whether that was the last.
  using Listener = std::function<Result<bool>(const wire::Reply&, size_t)>;

  Connection(std::unique_ptr<Stream> stream, Clock& clock) : stream_{std::move(stream)}, clock_{clock} {}

  Clock& clock() const { return clock_; }

  // Whether the last call ended where both sides agree, and nothing has come since.
  bool in_step() const { return !in_call_ && decoder_.empty(); }

  // `limit` covers the request and all of its replies.
  Task<Result<>> call(const wire::Request& request, Listener listener, std::optional<Duration> limit);

  // A call with one reply.
  template <typename T>
  Task<Result<T>> call(wire::Request request, Result<T> (*read)(const wire::Reply&),
                       std::optional<Duration> limit) {
    Result<T> outcome;
    const auto listener = [&](const wire::Reply& reply, size_t) {
      outcome = read(reply);
      return outcome ? Result<bool>{true} : Failure{outcome.error()};
    };
    CO_TRY(co_await call(request, Listener{listener}, limit));
    co_return outcome;
  }

  // At most kPieceSize bytes, within `limit`.
  Task<Result<>> send_data(std::string_view data, Duration limit);

  // Both wait without a limit, and lose nothing if they are cancelled. A frame is valid until the next call.
  Task<Result<wire::Frame>> receive();
  Task<Result<wire::Reply>> receive_reply();

  // The reply to the latest call that a frame holds. A refusal becomes its error.
  Result<wire::Reply> parse_reply(const wire::Frame& frame) const;

 private:
  Task<Result<>> converse(std::string request, Listener listener);

  std::unique_ptr<Stream> stream_;
  Clock& clock_;
  wire::FrameDecoder decoder_;
  std::string outgoing_data_;
  wire::Request::CallCase call_ = wire::Request::CALL_NOT_SET;
  bool in_call_ = false;
};

// For calls on a connection that has ended or been handed over.
Failure no_connection();

}  // namespace airlock::agent
