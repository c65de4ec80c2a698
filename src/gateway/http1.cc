#include "gateway/http1.h"

#include "gateway/http1_exchange.h"
#include "gateway/relay.h"

namespace airlock::gateway {
namespace {

using http::Parser;

// Two tasks serve an origin, one for each direction, so that a reply can come while its request is still
// being sent, and so that the guest learns at once when an idle origin closes.
class Http1 {
 public:
  explicit Http1(Inspector& inspector) : inspector_{inspector} {}

  Task<> run() {
    std::ignore = co_await (call_.origin ? first_of(read_request(), watch_idle_origin()) : read_request());
    while (next_ && co_await reach_next()) {
      co_await race(carry_requests(), carry_replies());
      if (upgraded_) co_return co_await relay(call_, std::move(current_->ticket.masker));
      if (next_ && inspector_.has_reached(next_->ticket)) break;  // So it is the origin that has ended.
    }
    if (current_ && current_->reply_has_begun) co_return;  // It broke, and the guest must see that.
    if (call_.origin && !current_) std::ignore = co_await briefly(call_.origin->finish());
    call_.hang_up();
    if (!last_reply_.empty() && !call_.explains()) co_return;
    guest_.queue(last_reply_);
    // To close with input unread would reset the connection, and could take the reply with it.
    if (co_await guest_.finish()) std::ignore = co_await briefly(guest_.discard_input());
  }

 private:
  Task<Result<>> briefly(Task<Result<>> task) {
    return with_deadline(clock_, kLingerLimit, "close", std::move(task));
  }

  // For one that was reached ahead, and may tire of waiting: the request then reaches it anew. Never ends.
  Task<Result<>> watch_idle_origin() {
    std::ignore = co_await call_.origin->fill();
    call_.hang_up();
    co_await Notifier{}.wait();
    co_return Result<>{};
  }

  Task<bool> reach_next() {
    if (inspector_.has_reached(next_->ticket)) co_return true;
    const auto reached = co_await inspector_.reach(next_->ticket.destination, kOfferHttp1);
    if (!reached) turn_back(*next_, reached.error());
    co_return reached.has_value();
  }

  void turn_back(const Exchange& exchange, Denial denial) {
    last_reply_ = format_last_reply(inspector_.turn_back(exchange.ticket.decision, std::move(denial)),
                                    exchange.head.method == "HEAD");
  }

  // Sets `next_` or `last_reply_`, or neither at the end of the input. A request that comes early is not
  // judged until the one before it has had its reply.
  Task<Result<>> read_request() {
    auto exchange = std::make_shared<Exchange>();
    const auto has_head = co_await read_head(guest_, exchange->parser);
    if (has_head && !*has_head) co_return Result<>{};
    const Code fault = has_head ? Code::kInvalid : has_head.error().code;
    if (fault != Code::kInvalid && fault != Code::kTooLarge) co_return Failure{has_head.error()};
    if (current_) CO_TRY(co_await wait_for_reply());

    auto taken = has_head ? exchange->take_head()
                          : std::unexpected{Denial::malformed(has_head.error().message,
                                                              fault == Code::kInvalid ? 400 : 431)};
    auto ticket =
        taken ? inspector_.admit(exchange->head) : std::unexpected{inspector_.refuse_unread(taken.error())};
    if (ticket) {
      exchange->ticket = *std::move(ticket);
      next_ = std::move(exchange);
    } else {
      last_reply_ = format_last_reply(std::move(ticket).error(), exchange->head.method == "HEAD");
    }
    co_return Result<>{};
  }

  // Ends when the guest has, or when its next request is refused or is for another origin.
  Task<> carry_requests() {
    Channel& origin = *call_.origin;
    const auto& proxy = call_.context.gatekeeper.platform().proxy;
    Masker none;
    while (next_ && inspector_.has_reached(next_->ticket)) {
      const std::shared_ptr<Exchange> exchange = current_ = std::move(next_);
      inspector_.pass(exchange->ticket);
      origin.queue(exchange->format_request(call_.origin_is_proxy && proxy ? &*proxy : nullptr));
      const auto sent =
          co_await copy_body(clock_, guest_, exchange->parser, origin, exchange->is_chunked(), none);
      if (!sent) {
        if (!co_await origin.flush()) {
          co_await clock_.sleep(kLingerLimit);
        } else if (sent.error().code == Code::kInvalid) {
          turn_back(*exchange, Denial::malformed(sent.error().message));
        }
        co_return;
      }
      // Until the reply, it is not known whether what follows is HTTP.
      if (exchange->head.is_websocket && !co_await wait_for_reply()) co_return;
      if (!co_await (exchange->is_last ? guest_.discard_input() : read_request())) co_return;
    }
    // The origin decides whether that is a client that has left, or one that waits for its reply.
    if (current_ && co_await origin.finish(guest_.was_truncated())) {
      co_await race(until_answered(), until_silent(clock_, origin));
    }
  }

  // While the guest's input is left unread. An origin that never replies must not keep the call for ever.
  Task<Result<>> wait_for_reply() {
    co_await race(until_answered(), until_abandoned());
    if (current_) co_return fail(Code::kUnavailable, "the guest has left");
    co_return Result<>{};
  }

  Task<> until_abandoned() {
    Result<bool> more = true;
    while (more.value_or(false)) more = co_await guest_.fill();
    if (more || more.error().code == Code::kTooLarge) co_await until_silent(clock_, *call_.origin);
  }

  Task<> until_answered() {
    while (current_) co_await answered_.wait();
  }

  // Ends when the origin can take no further request.
  Task<> carry_replies() {
    Channel& origin = *call_.origin;
    for (bool is_first = true;; is_first = false) {
      const bool has_more = !origin.input().empty() || (co_await origin.fill()).value_or(false);
      // The origin may have closed just as a request left. Clients try again only if they see just that.
      if (!current_ || (!has_more && !is_first)) co_return;
      const auto goes_on = co_await carry_reply(origin, *current_);
      if (!goes_on && !current_->reply_has_begun)
        turn_back(*current_, Denial::failed(goes_on.error().message));
      if (!goes_on.value_or(false)) co_return;
    }
  }

  // One reply, which may be an interim one. Gives whether the connection goes on.
  Task<Result<bool>> carry_reply(Channel& origin, Exchange& exchange) {
    Parser parser{exchange.head.method == "HEAD" ? Parser::Kind::kReplyToHead : Parser::Kind::kReply,
                  kLongestHead};
    CO_TRY(const bool has_head, co_await read_head(origin, parser));
    if (!has_head) co_return fail(Code::kUnavailable, "it closed the connection without a reply");
    if (call_.origin_is_proxy && parser.head().status == 407) {
      co_return fail(Code::kUnavailable, "the proxy did not accept the gateway's credentials");
    }
    CO_TRY(const Reply reply, Reply::to(exchange, parser));
    exchange.reply_has_begun = reply.kind != Reply::Kind::kInterim;
    // A client of HTTP/1.0 would take an interim reply for the answer.
    if (exchange.reply_has_begun || exchange.parser.head().http_1_1) guest_.queue(reply.head);
    upgraded_ = reply.kind == Reply::Kind::kUpgrade;
    if (upgraded_) co_return false;
    CO_TRY(co_await copy_body(clock_, origin, parser, guest_, reply.is_chunked, exchange.ticket.masker));
    if (reply.kind == Reply::Kind::kInterim) co_return true;
    if (reply.ends_by_closing) CO_TRY(co_await guest_.finish(origin.was_truncated()));

    const bool goes_on = !reply.is_last && exchange.parser.done();
    exchange.ticket.permit.reset();
    current_.reset();
    answered_.notify_all();
    co_return goes_on;
  }

  Inspector& inspector_;
  Call& call_ = inspector_.call();
  Channel& guest_ = call_.guest;
  Clock& clock_ = call_.context.clock;

  std::shared_ptr<Exchange> next_;     // Admitted, and not yet sent.
  std::shared_ptr<Exchange> current_;  // Sent, or being sent, and not yet answered in full.
  Notifier answered_;
  std::string last_reply_;
  bool upgraded_ = false;
};

}  // namespace

Task<> serve_http1(Inspector& inspector) {
  Http1 http1{inspector};
  co_await http1.run();
}

}  // namespace airlock::gateway
