// The WebSocket attach: a session's frames one way, and its input and controls the other.
#include <deque>

#include "api/native/errors.h"
#include "api/native/feed.h"
#include "api/native/handlers.h"

namespace airlock::api::native {
namespace {

using Type = ClientFrame::Type;

struct Ending {
  std::string_view reason;     // For the `closed` frame.
  std::optional<Frame> error;  // Goes just before it.
};

Ending client_closed() { return {.reason = "client_closed"}; }

Ending ending_in(std::string_view code, const Failure& failure) {
  return {.reason = "error", .error = error_frame(code, failure.error())};
}

Failure with_seq(const Error& error, const ClientFrame& frame) {
  return with_detail(Failure{error}, "seq", std::to_string(frame.seq));
}

Task<Result<>> send_frame(http::WebSocket& socket, Frame frame) {
  return socket.send({.data = std::move(frame.json).text()});
}

Task<Result<>> send_last_frames(http::WebSocket& socket, Frame error) {
  CO_TRY(co_await send_frame(socket, std::move(error)));
  co_return co_await send_frame(socket, closed_frame("error"));
}

Task<Result<>> turn_away(Clock& clock, http::WebSocket& socket, std::string_view code, Error error) {
  CO_TRY(co_await with_deadline(clock, kTurnAwayTime, "refuse a socket",
                                send_last_frames(socket, error_frame(code, error))));
  co_await socket.close(is_retryable(error) ? http::kCloseInternalError : http::kClosePolicy,
                        std::string{code});
  co_return Result<>{};
}

std::string_view code_for_refusal(const Error& error) {
  if (detail_of(error, "reason") == "sandbox_not_ready") return "session_not_ready";
  switch (error.code) {
    case Code::kUnauthenticated:
      return "unauthenticated";
    case Code::kForbidden:
      return "forbidden";
    case Code::kNotFound:
      return "session_not_found";
    case Code::kExhausted:
      return "too_many_attached_streams";
    case Code::kInternal:
      return "internal";
    default:
      return "backend_stream_error";
  }
}

struct Refusal {
  std::string_view code;
  Error why;
};

Task<std::expected<void, Refusal>> authenticate_by_first_frame(Call& call, http::WebSocket& socket) {
  const auto refuse = [](std::string_view code, const Error& why) {
    return std::unexpected{Refusal{code, why}};
  };
  const Error no_token{.code = Code::kUnauthenticated,
                       .message = R"(the first frame must be {"type":"attach","token":...})"};

  const auto message =
      co_await with_deadline(call.services.clock, kFirstFrameWait, "wait for a token", socket.receive());
  if (!message && message.error().code == Code::kTimeout)
    co_return refuse("attach_deadline_exceeded", no_token);
  if (!message || !*message || (*message)->binary) co_return refuse("attach_required", no_token);
  const auto frame = ClientFrame::parse((*message)->data);
  if (!frame) co_return refuse("attach_frame_invalid", frame.error());
  if (frame->type != Type::kAttach) co_return refuse("attach_required", no_token);

  const Result<> shown = co_await call.show_attach_token(frame->token);
  if (shown) co_return std::expected<void, Refusal>{};
  const Error& why = shown.error();
  co_return refuse(why.code == Code::kInvalid ? "invalid_token" : code_for_refusal(why), why);
}

// Three tasks share the socket, so that none holds up another: one sends output, one reads the client's
// frames, and one hands queued input to the process.
class Conversation {
 public:
  Conversation(Services& services, http::WebSocket& socket, Feed& feed)
      : services_{services}, socket_{socket}, feed_{feed} {}

  Task<Result<Ending>> run() { return first_of(send_output(), first_of(listen(), deliver_input())); }

 private:
  Task<Result<Ending>> send_output() {
    CO_TRY(const std::string_view reason, co_await feed_.run(std::bind_front(&Conversation::say, this)));
    co_return Ending{.reason = reason};
  }

  // Only listen() acts on the socket's end. Output must flow until the input has drained, or a process that
  // echoes would stop reading.
  Task<Result<>> say(Frame frame) {
    std::ignore = co_await send_frame(socket_, std::move(frame));
    co_return Result<>{};
  }

  Task<Result<Ending>> listen() {
    auto ending = co_await obey_frames();
    co_await race(wait_until_drained(), services_.clock.sleep(kInputDrainTime));
    co_return ending;
  }

  Task<> wait_until_drained() {
    while (!queue_.empty()) co_await queue_changed_.wait();
  }

  Task<Result<Ending>> obey_frames() {
    while (true) {
      while (queued_bytes_ >= kMostQueuedInputBytes || queue_.size() >= kMostQueuedInputFrames) {
        co_await queue_changed_.wait();
      }
      CO_TRY(const auto message, co_await socket_.receive());
      if (!message) co_return client_closed();
      if (message->binary) {
        co_return ending_in("binary_client_frames_not_supported",
                            fail(Code::kInvalid, "frames must be JSON text"));
      }
      auto frame =
          co_await services_.compute(message->data.size(), [&] { return ClientFrame::parse(message->data); });
      if (!frame) co_return ending_in("attach_frame_invalid", Failure{frame.error()});
      if (auto ending = co_await obey(*std::move(frame))) co_return *std::move(ending);
    }
  }

  Task<std::optional<Ending>> obey(ClientFrame frame) {
    switch (frame.type) {
      case Type::kInput:
      case Type::kCloseStdin:
      case Type::kClose:
        queued_bytes_ += frame.data.size();
        queue_.push_back(std::move(frame));
        queue_changed_.notify_all();
        break;
      case Type::kSignal:
        co_return co_await answer(frame, co_await feed_.attachment().signal(frame.signal));
      case Type::kHeartbeat:
        co_return co_await answer(frame, {});
      case Type::kResize:
        if (const Result<> resized = co_await feed_.attachment().resize(frame.size); !resized) {
          if (resized.error().code == Code::kInvalid)
            co_return ending_in("invalid_resize", Failure{resized.error()});
          co_await say(error_frame("resize_not_supported", resized.error()));
        }
        break;
      case Type::kAttach:
        co_return ending_in("already_attached", fail(Code::kInvalid, "this socket is attached already"));
    }
    co_return std::nullopt;
  }

  // Once some input has failed, none is delivered: the process must not get what follows a hole.
  Task<Result<Ending>> deliver_input() {
    for (Result<> written;;) {
      while (queue_.empty()) co_await queue_changed_.wait();
      ClientFrame& frame = queue_.front();
      if (frame.type == Type::kClose) co_return client_closed();
      const size_t bytes = frame.data.size();
      const bool is_input = frame.type == Type::kInput;
      if (is_input && written) written = co_await feed_.attachment().write_input(std::move(frame.data));
      Result<> outcome = written;
      if (!is_input) outcome = co_await feed_.attachment().close_input();
      if (auto ending = co_await answer(frame, outcome)) co_return *std::move(ending);
      queued_bytes_ -= bytes;
      queue_.pop_front();
      queue_changed_.notify_all();
    }
  }

  // A process may stop taking input at any moment, as `head` does. Its output and its exit are still to come,
  // so that refusal does not end the stream.
  Task<std::optional<Ending>> answer(const ClientFrame& frame, const Result<>& outcome) {
    // An answer waits behind output, so it would tie one direction of a connection to the other.
    if (outcome && frame.seq == 0 && feed_.kind() == SessionKind::kPort) co_return std::nullopt;
    if (outcome) {
      co_await say(
          {frame.type == Type::kInput ? "input_accepted" : "control_accepted", {{"seq", frame.seq}}});
    } else if (outcome.error().code == Code::kUnsupported || outcome.error().code == Code::kConflict) {
      co_await say(error_frame("input_not_supported", with_seq(outcome.error(), frame).error()));
    } else {
      co_return ending_in("backend_stream_error", with_seq(outcome.error(), frame));
    }
    co_return std::nullopt;
  }

  Services& services_;
  http::WebSocket& socket_;
  Feed& feed_;
  std::deque<ClientFrame> queue_;  // Input, and what must not overtake it.
  size_t queued_bytes_ = 0;
  Notifier queue_changed_;
};

// Detaches before it returns, so that a client which is slow to close holds nothing in the guest.
Task<Result<Ending>> converse(Services& services, http::WebSocket& socket, Feed feed) {
  Feed attached = std::move(feed);
  Conversation conversation{services, socket, attached};
  co_return co_await conversation.run();
}

}  // namespace

// Upgrades before it attaches, so that a broken handshake starts no process.
Task<Result<>> attach_socket(Call& call) {
  Clock& clock = call.services.clock;
  std::optional<Budget::Share> anonymous;
  if (!call.session) {
    anonymous = call.services.anonymous_sockets.try_take(1);
    if (!anonymous)
      co_return fail(Code::kExhausted, "too many sockets have yet to show a token; send it in a header");
  }
  // A browser that offered subprotocols needs one of them back.
  CO_TRY(http::WebSocket* const socket,
         co_await call.exchange.upgrade(std::string{token_among_protocols(call.headers())},
                                        anonymous ? kMostFirstFrameBytes : kMostFrameBytes));
  if (anonymous) {
    const auto shown = co_await authenticate_by_first_frame(call, *socket);
    if (!shown) co_return co_await turn_away(clock, *socket, shown.error().code, shown.error().why);
    anonymous.reset();
    socket->set_message_limit(kMostFrameBytes);
  }

  auto feed = co_await Feed::open(call, *call.session, /*interactive=*/true);
  if (!feed) co_return co_await turn_away(clock, *socket, code_for_refusal(feed.error()), feed.error());
  CO_TRY(Ending ending, co_await converse(call.services, *socket, *std::move(feed)));
  if (socket->close_code() != 0) co_return Result<>{};
  if (ending.error) CO_TRY(co_await send_frame(*socket, *std::move(ending.error)));
  CO_TRY(co_await send_frame(*socket, closed_frame(ending.reason)));
  if (call.services.stopping) co_await socket->close(http::kCloseRestart, "the server is stopping");
  co_return Result<>{};
}

}  // namespace airlock::api::native
