#include "http/proxy.h"

#include <algorithm>
#include <array>

#include "base/defer.h"
#include "base/text.h"
#include "http/raw_connection.h"

namespace airlock::http {
namespace {

// After these, the client would go on sending requests, and the origin would get them all unread.
constexpr auto kWithheldUpgrades = std::to_array<std::string_view>({"h2", "h2c", "http", "tls"});

constexpr size_t kMostUpgrades = 8;

Headers upgrades_of(const Exchange& exchange) {
  const Headers& headers = exchange.request().headers;
  Headers offered;
  if (!headers.lists("Connection", "upgrade") || exchange.body_length() != 0U) return offered;
  for (const std::string_view protocol : headers.list("Upgrade")) {
    const auto is_it = std::bind_front(equal_ignoring_case, protocol.substr(0, protocol.find('/')));
    if (std::ranges::none_of(kWithheldUpgrades, is_it)) offered.add("Upgrade", std::string{protocol});
    if (offered.size() == kMostUpgrades) break;
  }
  return offered;
}

Failure origins_fault(const Error& error) {
  return fail(error.code == Code::kTimeout ? Code::kTimeout : Code::kUnavailable, "{}", error.message);
}

class Proxy {
 public:
  enum class Afterwards { kClose, kKeep };

  Proxy(Exchange& exchange, Connection& origin, Afterwards afterwards, Forwarding forwarding)
      : exchange_{exchange},
        request_{exchange.request()},
        forwarding_{std::move(forwarding)},
        upgrades_{upgrades_of(exchange)},
        origin_{origin},
        afterwards_{afterwards} {
    origin_.set_stall_times(kProxySilenceLimit, kProxyUploadStall);
  }

  Task<Result<>> run() {
    // Whatever stands before this server would take a 200 for the start of a tunnel.
    if (request_.method == "CONNECT") co_return fail(Code::kInvalid, "CONNECT is not passed on");
    CO_TRY(const std::string head, format_head());
    exchange_.read_while_replying();
    co_return co_await first_of(pass_request(head), pass_reply());
  }

  bool can_origin_take_more() const { return is_sent_ && origin_stays_ && origin_.is_between_messages(); }

 private:
  // With "close", a server that leaves a body unread does not go on to take it for a second request.
  std::string_view connection_option() const {
    if (upgrades_.size() > 0) return "Upgrade";
    return afterwards_ == Afterwards::kKeep ? "keep-alive" : "close";
  }

  Result<std::string> format_head() const {
    Headers headers = request_.headers;
    drop_hop_headers(headers);
    headers.remove("Expect");  // Answered here, by the first read.
    forwarding_.edit_request(headers);
    for (const auto& [name, value] : upgrades_) headers.add(name, value);
    TRY(const std::string lines, format_headers(headers));
    const bool is_bare = exchange_.body_length() == 0U && !request_.headers.get("Content-Length");
    return fmt::format("{} {} HTTP/1.1\r\n{}{}Connection: {}\r\n\r\n", request_.method, forwarding_.target,
                       lines, is_bare ? "" : format_framing(exchange_.body_length()), connection_option());
  }

  // Races with the reply, and so only ever gives an error. An origin that has stopped reading may yet say
  // why, and the client is read on meanwhile, to learn if it leaves.
  Task<Result<>> pass_request(std::string_view head) {
    Result<> sent = co_await origin_.write(head);
    for (bool more = true; more;) {
      if (!sent && sent.error().code == Code::kTimeout) co_return sent;
      const auto piece = co_await exchange_.read_piece();
      if (!piece) co_return fail(Code::kInvalid, "{}", piece.error().message);
      more = !piece->empty();
      if (sent && !exchange_.body_length()) sent = co_await origin_.write_chunk(*piece);
      if (sent && exchange_.body_length() && more) sent = co_await origin_.write(*piece);
    }
    is_sent_ = sent.has_value();
    co_await origin_.clock().sleep(kProxySilenceLimit);
    if (exchange_.replied()) co_await Notifier{}.wait();
    co_return timed_out("wait for the reply", kProxySilenceLimit);
  }

  Task<Result<Head>> read_final_head() {
    const auto kind = request_.method == "HEAD" ? Parser::Kind::kReplyToHead : Parser::Kind::kReply;
    for (int interim = 0; interim <= kMostInterimReplies; ++interim) {
      CO_TRY(Head head, co_await origin_.read_head(kind, kProxyHeadLimit));
      CO_TRY(check_headers(head.headers));
      if (head.status < 100 || head.status > 599) {
        co_return fail(Code::kUnavailable, "malformed HTTP reply: {} is not a status", head.status);
      }
      if (head.status >= 200 || head.status == 101) co_return head;
    }
    co_return fail(Code::kUnavailable, "more than {} interim replies came", kMostInterimReplies);
  }

  Task<Result<>> pass_reply() {
    auto head = co_await read_final_head();
    if (!head) co_return origins_fault(head.error());
    Headers headers = head->headers;
    drop_hop_headers(headers);
    forwarding_.edit_reply(headers);
    if (head->status == 101) co_return co_await tunnel(std::move(headers), head->headers.get("Upgrade"));

    origin_stays_ = head->keep_alive;
    if (request_.method == "HEAD") {
      head->length = parse_number<uint64_t>(head->headers.get("Content-Length").value_or(""));
    }
    if (head->length == 0U || head->status == 204 || head->status == 304) {
      co_return co_await exchange_.reply({.status = head->status, .headers = std::move(headers)});
    }
    CO_TRY(co_await exchange_.start_body(head->status, std::move(headers), head->length));
    while (true) {
      CO_TRY(const std::string_view piece, co_await origin_.read_piece());
      if (piece.empty()) co_return Result<>{};
      CO_TRY(co_await exchange_.write(piece));
    }
  }

  Task<Result<>> tunnel(Headers headers, std::optional<std::string_view> protocol) {
    if (!protocol || !upgrades_.lists("Upgrade", *protocol)) {
      co_return fail(Code::kUnavailable, "the reply switches to a protocol that was not offered");
    }
    headers.add("Upgrade", std::string{*protocol});
    origin_.set_stall_times(kProxySilenceLimit, kProxySilenceLimit);
    RawConnection raw{origin_};
    co_return co_await exchange_.tunnel(std::move(headers), raw);
  }

  Exchange& exchange_;
  const Request& request_;
  Forwarding forwarding_;
  Headers upgrades_;
  Connection& origin_;
  Afterwards afterwards_;
  bool is_sent_ = false;
  bool origin_stays_ = false;
};

}  // namespace

Task<Result<>> forward(Exchange& exchange, Clock& clock, std::unique_ptr<Duplex> origin,
                       Forwarding forwarding) {
  Connection connection{clock, std::move(origin), kProxySilenceLimit};
  Proxy proxy{exchange, connection, Proxy::Afterwards::kClose, std::move(forwarding)};
  co_return co_await proxy.run();
}

Task<Result<>> forward(Exchange& exchange, Pool& pool, Pool::Line line, Forwarding forwarding) {
  Proxy proxy{exchange, *line.connection, Proxy::Afterwards::kKeep, std::move(forwarding)};
  // Also if this is cancelled, as it is after a reply to HEAD, or by a client that has all of its reply.
  const Defer give_back{[&] {
    if (proxy.can_origin_take_more()) pool.keep(std::move(line));
  }};
  co_return co_await proxy.run();
}

}  // namespace airlock::http
