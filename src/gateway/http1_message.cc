#include "gateway/http1_message.h"

namespace airlock::gateway {
namespace {

void queue_piece(Channel& to, std::string_view piece, bool chunked) {
  if (piece.empty()) return;
  if (chunked) to.queue(fmt::format("{:x}\r\n", piece.size()));
  to.queue(piece);
  if (chunked) to.queue("\r\n");
}

}  // namespace

Task<Result<bool>> read_head(Channel& from, http::Parser& parser) {
  for (bool begun = false;;) {
    begun = begun || !from.input().empty();
    CO_TRY(const auto step, parser.feed(from.input()));
    from.consume(step.used);
    if (parser.has_head()) co_return true;
    if (step.used > 0) continue;
    CO_TRY(const bool more, co_await from.fill());
    if (!more && begun) co_return fail(Code::kUnavailable, "the connection ended within a message's head");
    if (!more) co_return false;
  }
}

std::string format_head(std::string_view first_line, const http::Headers& headers) {
  std::string text;
  text.reserve(512);
  text.append(first_line).append("\r\n");
  for (const auto& [name, value] : headers) text.append(name).append(": ").append(value).append("\r\n");
  text.append("\r\n");
  return text;
}

Task<Result<>> copy_body(Clock& clock, Channel& from, http::Parser& parser, Channel& to, bool chunked,
                         Masker& masker) {
  while (!parser.done()) {
    CO_TRY(const auto step, parser.feed(from.input()));
    queue_piece(to, masker.feed(step.body), chunked);
    from.consume(step.used);
    if (step.used > 0) continue;
    CO_TRY(co_await to.flush());
    bool more = true;
    if (!masker.holds_back() || parser.head().length) {  // A body of known length is no conversation.
      CO_TRY(more, co_await from.fill());
    } else if (auto filled = co_await from.fill_within(clock, kPause)) {
      CO_TRY(more, *std::move(filled));
    } else {
      queue_piece(to, masker.let_go(), chunked);
    }
    if (!more) CO_TRY(parser.feed_end());
  }
  queue_piece(to, masker.let_go(), chunked);
  if (chunked) to.queue("0\r\n\r\n");
  co_return co_await to.flush();
}

}  // namespace airlock::gateway
