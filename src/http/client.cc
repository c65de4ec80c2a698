#include "http/client.h"

#include <algorithm>

#include "http/handshake.h"
#include "http/tls.h"

namespace airlock::http {
namespace {

constexpr size_t kHeadLimit = 64 * kKiB;
constexpr Duration kSocketSendPatience = 24h;
constexpr std::string_view kWaiting = "wait for the server's reply";

Result<> check_request(const ClientRequest& request) {
  const auto is_visible = [](unsigned char c) { return c > ' ' && c < 0x7F; };
  if (!request.target.starts_with('/') || !std::ranges::all_of(request.method + request.target, is_visible)) {
    return fail(Code::kInvalid, "a request's path must start with / and be escaped");
  }
  return check_headers(request.headers);
}

Task<Result<std::unique_ptr<Stream>>> open_stream(Endpoint endpoint, const TlsClient* tls) {
  CO_TRY(Fd socket, co_await dial(endpoint));
  auto stream = make_stream(co_await boost::asio::this_coro::executor, std::move(socket));
  if (tls == nullptr) co_return stream;
  auto secured = co_await tls->connect(std::move(stream), endpoint.host);
  if (!secured) co_return while_doing("connect to " + endpoint.text(), std::move(secured).error());
  co_return *std::move(secured);
}

}  // namespace

Client::Client(Clock& clock, std::unique_ptr<Stream> stream, std::string host, Duration patience)
    : connection_{std::make_shared<Connection>(clock, std::move(stream), patience)},
      host_{std::move(host)},
      patience_{patience} {}

Task<Result<Client>> Client::connect(Clock& clock, Endpoint endpoint, Duration patience,
                                     const TlsClient* tls) {
  const Duration limit = std::min<Duration>(patience, 30s);
  CO_TRY(auto stream,
         co_await with_deadline(clock, limit, "connect to " + endpoint.text(), open_stream(endpoint, tls)));
  co_return Client{clock, std::move(stream), endpoint.text(), patience};
}

bool Client::reusable() const { return reusable_ && connection_->body_done(); }

Result<std::string> Client::begin(const ClientRequest& request, std::optional<uint64_t> length) {
  if (!reusable()) return fail(Code::kUnavailable, "the connection cannot carry another request");
  TRY(check_request(request));
  Headers headers = request.headers;
  if (!headers.get("Host")) headers.add("Host", host_);
  TRY(const std::string lines, format_headers(headers));
  reusable_ = false;
  sent_whole_ = false;
  const bool bare = length == 0U && (request.method == "GET" || request.method == "HEAD");
  return fmt::format("{} {} HTTP/1.1\r\n{}{}\r\n", request.method, request.target, lines,
                     bare ? "" : format_framing(length));
}

Task<Result<Response>> Client::read_head(bool head_only) {
  const auto kind = head_only ? Parser::Kind::kReplyToHead : Parser::Kind::kReply;
  for (;;) {
    CO_TRY(Head head, co_await connection_->read_head(kind, kHeadLimit));
    if (head.status / 100 == 1) continue;
    reusable_ = sent_whole_ && head.keep_alive;
    co_return Response{.status = head.status, .headers = std::move(head.headers)};
  }
}

Task<Result<Response>> Client::fetch(ClientRequest request, size_t limit) {
  CO_TRY(Response response, co_await send(std::move(request)));
  CO_TRY(response.body, co_await read_body(limit));
  co_return response;
}

Task<Result<Response>> Client::send(ClientRequest request) {
  CO_TRY(const std::string head, begin(request, request.body.size()));
  const auto sent = co_await connection_->write(head, request.body);
  if (!sent && sent.error().code == Code::kTimeout) co_return Failure{sent.error()};
  sent_whole_ = sent.has_value();  // A server that stopped reading may still have said why.
  co_return co_await with_deadline(connection_->clock(), patience_, std::string{kWaiting},
                                   read_head(request.method == "HEAD"));
}

Task<Result<Response>> Client::upload(ClientRequest request, std::optional<uint64_t> length, Source source) {
  CO_TRY(const std::string head, begin(request, length));
  CO_TRY(co_await connection_->write(head));
  co_return co_await first_of(read_head(false), send_body(length, std::move(source)));
}

// Races with the reply, and so only ever gives an error.
Task<Result<Response>> Client::send_body(std::optional<uint64_t> length, Source source) {
  for (uint64_t total = 0; !sent_whole_;) {
    CO_TRY(const std::string_view piece, co_await source());
    total += piece.size();
    if (length && (piece.empty() ? total < *length : total > *length)) {
      co_return fail(Code::kInvalid, "the body is not the {} bytes that it promised", *length);
    }
    const auto sent = co_await (length ? connection_->write(piece) : connection_->write_chunk(piece));
    if (!sent) {
      co_await connection_->clock().sleep(1s);  // For a reply that says why.
      co_return Failure{sent.error()};
    }
    sent_whole_ = piece.empty();
  }
  co_await connection_->clock().sleep(patience_);
  co_return timed_out(kWaiting, patience_);
}

Task<Result<std::string>> Client::read_body(size_t limit) { return connection_->read_body(limit); }

Task<Result<std::string_view>> Client::read_piece() { return connection_->read_piece(); }

Task<Result<Client::Upgrade>> Client::upgrade(std::string target, Headers headers, size_t message_limit) {
  ClientRequest request{.target = std::move(target), .headers = std::move(headers)};
  CO_TRY(begin(request, 0));  // For its checks: Beast writes this head.
  connection_->set_stall_times(patience_, kSocketSendPatience);
  auto upgrading = request_websocket(connection_, host_, std::move(request), message_limit);
  co_return co_await with_deadline(connection_->clock(), patience_, std::string{kWaiting},
                                   std::move(upgrading));
}

}  // namespace airlock::http
