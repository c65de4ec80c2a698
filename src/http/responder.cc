#include "http/responder.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>

#include "base/crypto.h"
#include "base/log.h"
#include "http/handshake.h"
#include "http/raw_connection.h"
#include "http/url.h"

namespace airlock::http {
namespace {

// An unread body up to this size is skipped, to keep the connection.
constexpr uint64_t kWorthSkipping = 64 * kKiB;

bool has_no_body(int status) { return status == 204 || status == 304; }

int status_for(const Error& error) {
  switch (error.code) {
    case Code::kTooLarge:
      return 431;
    case Code::kTimeout:
      return 408;
    case Code::kUnsupported:
      return 417;
    default:
      return 400;
  }
}

Result<std::string> websocket_key(const Request& request) {
  const Headers& headers = request.headers;
  const std::string_view key = headers.get("Sec-WebSocket-Key").value_or("");
  if (request.method != "GET" || !headers.lists("Connection", "upgrade") ||
      !headers.lists("Upgrade", "websocket") || headers.get("Sec-WebSocket-Version") != "13" ||
      from_base64(key).value_or("").size() != 16) {
    return fail(Code::kInvalid, "this route needs a WebSocket handshake, of version 13");
  }
  return std::string{key};
}

}  // namespace

Responder::Responder(std::shared_ptr<Connection> connection, const Service& service, const Limits& limits)
    : connection_{std::move(connection)}, service_{service}, limits_{limits} {
  connection_->set_stall_times(limits.stall_time, limits.stall_time);
}

Task<bool> Responder::receive_head() {
  const auto read = co_await with_deadline(connection_->clock(), limits_.header_time, "receive the headers",
                                           read_request());
  if (!read) co_await refuse(status_for(read.error()), read.error());
  co_return read.has_value();
}

Task<> Responder::answer() { return race(handle(), watch_client()); }

Task<bool> Responder::skip_unread_body() {
  if (state_ != State::kComplete || !reusable_) co_return false;
  co_return (co_await connection_->read_body(kWorthSkipping)).has_value() || connection_->body_done();
}

std::string Responder::client_address() const {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  if (::getpeername(connection_->socket(), address, &size) < 0) return {};
  ::getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

Result<Request> Responder::read_target(const Head& head) const {
  const size_t mark = std::min(head.target.find('?'), head.target.size());
  auto request = parse_target(head.target);
  if (!request && head.target.starts_with('/') && service_.passes_on && service_.passes_on(head.headers)) {
    request = Request{.path = head.target.substr(0, mark)};
  }
  if (request) request->target = request->path + head.target.substr(mark);
  return request;
}

Task<Result<>> Responder::read_request() {
  CO_TRY(Head head, co_await connection_->read_head(Parser::Kind::kRequest, limits_.header_bytes));
  CO_TRY(request_, read_target(head));
  request_.method = std::move(head.method);
  request_.headers = std::move(head.headers);
  body_length_ = head.length;
  http_1_1_ = head.http_1_1;
  reusable_ = head.keep_alive;
  done_reading_ = connection_->body_done() && !request_.headers.lists("Upgrade", "websocket");
  if (const auto expected = request_.headers.get("Expect"); expected && http_1_1_) {
    if (!equal_ignoring_case(*expected, "100-continue")) {
      co_return fail(Code::kUnsupported, "the only Expect is 100-continue");
    }
    awaits_continue_ = !connection_->body_done();
  }
  co_return Result<>{};
}

Task<> Responder::refuse(int status, Error error) {
  reusable_ = false;
  Response response{
      .status = status, .headers = {{"Content-Type", "text/plain"}}, .body = error.message + "\n"};
  if (service_.refuse) response = service_.refuse(status, error);
  if (!check_headers(common_headers_)) common_headers_ = {};
  std::ignore = co_await reply(std::move(response));  // Nobody is left to tell of a failure.
}

Task<> Responder::handle() {
  Result<> outcome;
  try {
    outcome = co_await service_.handle(*this);
  } catch (const std::exception& fault) {
    outcome = fail(Code::kInternal, "{}", fault.what());
  }
  co_await unwind_if_cancelled();

  if (state_ == State::kReading) {
    log::error("{} {}: {}", request_.method, request_.path, outcome ? "no reply" : outcome.error().message);
    co_return co_await refuse(500, Error{.message = "the server failed to answer; its log says why"});
  }
  if (!outcome) log::debug("{} {}: {}", request_.method, request_.path, outcome.error().message);
  if (state_ == State::kUpgraded) co_await socket_->close(outcome ? kCloseNormal : kCloseInternalError, "");
  if (state_ == State::kStreaming && outcome) co_await end_stream();
}

// The handler is cancelled when this ends.
Task<> Responder::watch_client() {
  co_await race(wait_for_reply(), wait_until_abandoned());
  if (!replied()) co_return;
  watches_input_ = false;
  state_changed_.notify_all();
  while (state_ != State::kStreaming && state_ != State::kUpgraded) co_await state_changed_.wait();
  if (state_ == State::kUpgraded) co_return co_await keep_alive();
  if (request_.method == "HEAD") co_return enter(State::kComplete);
  while (reads_while_replying_ && !done_reading_) co_await state_changed_.wait();
  if (sends_events_) co_return co_await race(connection_->wait_for_hang_up(), keep_alive());
  co_await connection_->wait_for_hang_up();
}

Task<> Responder::wait_for_reply() {
  while (!replied()) co_await state_changed_.wait();
}

Task<> Responder::wait_until_abandoned() {
  while (!done_reading_) co_await state_changed_.wait();
  co_await connection_->clock().sleep(limits_.hang_up_grace);
  co_await connection_->wait_for_hang_up();
}

void Responder::note_end_of_body() {
  done_reading_ = true;
  state_changed_.notify_all();
}

Task<> Responder::keep_alive() {
  for (Result<> sent; sent;) {
    co_await connection_->clock().sleep(limits_.keep_alive_interval);
    sent = co_await (socket_ ? socket_->heartbeat() : write(": keep-alive\n\n"));
  }
}

void Responder::enter(State state) {
  state_ = state;
  state_changed_.notify_all();
}

void Responder::begin_replying(int status) {
  enter(State::kReplying);
  if (listener_) listener_(status);
}

Task<Result<>> Responder::ask_for_body() {
  if (replied() && reads_while_replying_) co_return Result<>{};
  if (replied()) co_return fail(Code::kInternal, "the body cannot be read once the reply has begun");
  if (!std::exchange(awaits_continue_, false)) co_return Result<>{};
  const auto turn = co_await writers_.lock();  // The reply may begin meanwhile.
  co_return co_await connection_->write("HTTP/1.1 100 Continue\r\n\r\n");
}

Task<Result<std::string>> Responder::read_body(size_t limit) {
  if (body_length_.value_or(0) <= limit) CO_TRY(co_await ask_for_body());
  auto body = co_await connection_->read_body(limit);
  if (!body) reusable_ = false;
  if (body) note_end_of_body();
  co_return body;
}

Task<Result<std::string_view>> Responder::read_piece() {
  CO_TRY(co_await ask_for_body());
  auto piece = co_await connection_->read_piece();
  if (!piece) reusable_ = false;
  if (piece && piece->empty()) note_end_of_body();
  co_return piece;
}

// Gives the head. On failure nothing has changed, and another reply is still possible.
Result<std::string> Responder::begin_reply(int status, const Headers& headers,
                                           std::optional<uint64_t> length) {
  if (replied()) return fail(Code::kInternal, "the request has been answered already");
  Headers all = headers;
  for (const auto& [name, value] : common_headers_) {
    if (!headers.get(name)) all.add(name, value);
  }
  TRY(const std::string lines, format_headers(all));

  const bool can_skip_body = !awaits_continue_ && body_length_.value_or(UINT64_MAX) <= kWorthSkipping;
  if (!connection_->body_done() && !can_skip_body) reusable_ = false;
  const bool framed = !has_no_body(status) && (length || http_1_1_);
  begin_replying(status);
  return fmt::format("HTTP/1.1 {} {}\r\n{}{}{}\r\n", status, reason_phrase(status), lines,
                     framed ? format_framing(length) : "", reusable_ ? "" : "Connection: close\r\n");
}

Task<Result<>> Responder::reply(Response response) {
  const auto turn = co_await writers_.lock();
  CO_TRY(const std::string head, begin_reply(response.status, response.headers, response.body.size()));
  if (request_.method == "HEAD" || has_no_body(response.status)) response.body.clear();
  CO_TRY(co_await connection_->write(head, response.body));
  enter(State::kComplete);
  co_return Result<>{};
}

Task<Result<>> Responder::start_body(int status, Headers headers, std::optional<uint64_t> length) {
  const auto turn = co_await writers_.lock();
  if (!connection_->body_done()) reusable_ = false;  // Watching for a hang-up discards the rest.
  CO_TRY(const std::string head, begin_reply(status, headers, length));
  left_to_write_ = length;
  if (!length && !http_1_1_ && request_.method != "HEAD") connection_->set_reset_on_close(true);
  CO_TRY(co_await connection_->write(head));
  enter(State::kStreaming);
  co_return Result<>{};
}

Task<Result<>> Responder::write(std::string_view piece) {
  const auto turn = co_await writers_.lock();
  if (state_ != State::kStreaming) co_return fail(Code::kInternal, "no streamed reply is under way");
  if (request_.method == "HEAD") co_await Notifier{}.wait();  // Until watch_client cancels the handler.
  if (piece.empty()) co_return Result<>{};
  if (left_to_write_) {
    if (piece.size() > *left_to_write_)
      co_return fail(Code::kInternal, "the reply is longer than it promised");
    CO_TRY(co_await connection_->write(piece));
    *left_to_write_ -= piece.size();
    co_return Result<>{};
  }
  co_return co_await (http_1_1_ ? connection_->write_chunk(piece) : connection_->write(piece));
}

Task<> Responder::end_stream() {
  const auto turn = co_await writers_.lock();
  if (request_.method != "HEAD") {
    if (left_to_write_.value_or(0) > 0) co_return;
    // The empty write fails if an earlier one was torn.
    if (!co_await (!left_to_write_ && http_1_1_ ? connection_->write_chunk({}) : connection_->write({})))
      co_return;
  }
  if (!http_1_1_) connection_->set_reset_on_close(false);
  enter(State::kComplete);
}

Task<Result<>> Responder::start_events(int status, Headers headers) {
  headers.set("Content-Type", "text/event-stream");
  headers.set("Cache-Control", "no-cache");
  sends_events_ = true;
  CO_TRY(co_await start_body(status, std::move(headers), std::nullopt));
  allow_long_pauses();
  co_return Result<>{};
}

void Responder::allow_long_pauses() {
  connection_->set_stall_times(limits_.stream_stall_time, limits_.stream_stall_time);
}

Task<Result<>> Responder::send_event(Event event) {
  CO_TRY(const std::string text, format_event(event));
  co_return co_await write(text);
}

Task<Result<WebSocket*>> Responder::upgrade(std::string subprotocol, size_t message_limit) {
  if (replied()) co_return fail(Code::kInternal, "the request has been answered already");
  CO_TRY(std::string key, websocket_key(request_));
  if (!http_1_1_ || !connection_->body_done()) {
    co_return fail(Code::kInvalid, "a WebSocket handshake is in HTTP/1.1, and has no body");
  }
  Headers headers = common_headers_;
  if (!subprotocol.empty()) headers.set("Sec-WebSocket-Protocol", std::move(subprotocol));
  CO_TRY(check_headers(headers));

  begin_replying(101);
  CO_TRY(socket_, co_await accept_websocket(connection_, std::move(key), std::move(headers), message_limit));
  allow_long_pauses();
  enter(State::kUpgraded);
  co_return socket_.get();
}

// The state stays kReplying, so the connection closes afterwards.
Task<Result<>> Responder::tunnel(Headers headers, Duplex& other) {
  if (replied()) co_return fail(Code::kInternal, "the request has been answered already");
  if (!http_1_1_ || !connection_->body_done()) {
    co_return fail(Code::kInvalid, "a request to upgrade is in HTTP/1.1, and has no body");
  }
  CO_TRY(const std::string lines, format_headers(headers));
  begin_replying(101);
  while (watches_input_) co_await state_changed_.wait();
  CO_TRY(co_await connection_->write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n", lines,
                                     "\r\n"));
  connection_->set_stall_times(limits_.stream_stall_time, limits_.stream_stall_time);
  RawConnection client{*connection_};
  co_return co_await relay(client, other);
}

}  // namespace airlock::http
