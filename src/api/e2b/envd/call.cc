#include "api/e2b/envd/call.h"

#include "api/replies.h"

namespace airlock::api::e2b::envd {

Task<Result<agent::Client>> Call::connect(Use use) {
  return services.agents.connect(sandbox->tenant(), sandbox_id(), use);
}

Task<Result<std::string_view>> Call::read_piece() {
  auto piece = co_await exchange.read_piece();
  if (!piece) piece.error().code = Code::kInvalid;
  co_return piece;
}

Task<Result<>> Call::read_unary() {
  const auto too_large = [] {
    return fail(Code::kTooLarge, "a message must be at most {} bytes", kMostMessageBytes);
  };
  const uint64_t most = exchange.body_length().value_or(kMostMessageBytes);
  if (most > kMostMessageBytes) co_return too_large();
  CO_TRY(std::string text, co_await read_text(most));
  CO_TRY(const bool more, co_await has_more());
  if (more) co_return too_large();
  co_return co_await parse(std::move(text));
}

Task<Result<>> Call::read_only_frame() {
  CO_TRY(const bool found, co_await read_frame());
  CO_TRY(const bool more, co_await has_more());
  if (!found || more) co_return fail(Code::kInvalid, "the request must be exactly one frame");
  co_return Result<>{};
}

Task<Result<bool>> Call::read_frame() {
  message = {};
  std::string head;
  CO_TRY(co_await read_up_to(head, kFrameHeadBytes));
  if (head.empty()) co_return false;
  CO_TRY(const size_t length, parse_frame_head(head));
  CO_TRY(std::string text, co_await read_text(length));
  if (text.size() < length) co_return fail(Code::kInvalid, "the request ends inside a frame");
  CO_TRY(co_await parse(std::move(text)));
  co_return true;
}

Task<Result<bool>> Call::has_more() {
  if (unread_.empty()) {
    CO_TRY(unread_, co_await read_piece());
  }
  co_return !unread_.empty();
}

// Stops short only at the end of the body.
Task<Result<>> Call::read_up_to(std::string& text, size_t size) {
  while (text.size() < size) {
    CO_TRY(const bool more, co_await has_more());
    if (!more) break;
    const std::string_view taken = unread_.substr(0, size - text.size());
    text += taken;
    unread_.remove_prefix(taken.size());
  }
  co_return Result<>{};
}

// A message takes its share of the budget once it proves large, so that a small chunked one needs none.
Task<Result<std::string>> Call::read_text(size_t most) {
  std::string text;
  CO_TRY(co_await read_up_to(text, std::min(most, kSmallMessageBytes + 1)));
  if (text.size() <= kSmallMessageBytes) co_return text;
  CO_TRY(message.share, co_await wait_for_share(services.large_messages, most));
  text.reserve(most);
  CO_TRY(
      co_await with_deadline(services.clock, kShareTime, "receive a large message", read_up_to(text, most)));
  co_return text;
}

Task<Result<>> Call::parse(std::string text) {
  const auto job = [&] { return JsonDocument::parse(text); };
  CO_TRY(message.document, message.share ? co_await services.workers.run(job) : job());
  if (message.root().type() == JsonView::Type::kObject) co_return Result<>{};
  co_return fail(Code::kInvalid, "a message must be a JSON object");
}

Task<Result<>> Call::reply(Json json) {
  message = {};
  return exchange.reply(json_response(200, std::move(json)));
}

Task<Result<>> Call::send(Json json) { return write_frame(message_frame(json)); }
Task<Result<>> Call::end_stream(Result<> outcome) { return write_frame(end_frame(outcome)); }

Task<Result<>> Call::write_frame(std::string frame) {
  if (!exchange.replied()) {
    message = {};
    http::Headers headers{{"Content-Type", std::string{kStreamType}}};
    CO_TRY(co_await exchange.start_body(200, std::move(headers), std::nullopt));
  }
  co_return co_await exchange.write(frame);
}

Task<Result<>> Call::within_listing_budget(Task<Result<>> listing) {
  message = {};
  CO_TRY(const Budget::Share share, co_await wait_for_share(services.listings, 1));
  co_return co_await with_deadline(services.clock, kShareTime, "list", std::move(listing));
}

Task<Result<Budget::Share>> Call::wait_for_share(FairBudget& budget, size_t amount) {
  auto share = co_await with_deadline(services.clock, kShareWait, "wait",
                                      budget.take(caller.tenant_among_others(), sandbox_id(), amount));
  if (!share) co_return fail(Code::kExhausted, "too many large requests are under way");
  co_return share;
}

// A VM's end breaks its connections a moment before its sandbox is marked as failed.
Task<bool> is_caused_by_leaving(Error error, control::Supervisor& sandbox, SandboxRef life, Clock& clock) {
  if (error.code != Code::kUnavailable) co_return false;
  const auto has_left = [&] { return !sandbox.is_usable() || sandbox.ref() != life; };
  co_await race(sandbox.wait_until(has_left), clock.sleep(1s));
  co_return has_left();
}

}  // namespace airlock::api::e2b::envd
