#include "gateway/relay.h"

namespace airlock::gateway {
namespace {

constexpr Duration kHalfOpenLimit = 5min;

// Until the input ends, and then ends the output in the same way.
Task<Result<>> pour(Clock& clock, Channel& from, Channel& to, Masker masker) {
  for (bool more = true; more;) {
    to.queue(masker.feed(from.input()));
    from.consume(from.input().size());
    CO_TRY(co_await to.flush());
    if (!masker.holds_back()) {
      CO_TRY(more, co_await from.fill());
    } else if (auto filled = co_await from.fill_within(clock, kPause)) {
      CO_TRY(more, *std::move(filled));
    } else {
      to.queue(masker.let_go());
    }
  }
  to.queue(masker.let_go());
  co_return co_await to.finish(from.was_truncated());
}

Task<> one_way(Clock& clock, Channel& from, Channel& to, Masker masker, bool& other_has_ended) {
  const auto poured = co_await pour(clock, from, to, std::move(masker));
  if (std::exchange(other_has_ended, true)) co_return;
  if (poured) {
    co_await until_silent(clock, to);
  } else if (!co_await to.flush()) {
    co_await clock.sleep(kLingerLimit);
  }
}

}  // namespace

Task<> until_silent(Clock& clock, const Channel& open) {
  for (uint64_t seen = UINT64_MAX; std::exchange(seen, open.bytes_received()) != open.bytes_received();) {
    co_await clock.sleep(kHalfOpenLimit);
  }
}

Task<> relay(Call& call, Masker for_guest) {
  bool one_has_ended = false;
  Clock& clock = call.context.clock;
  co_await race(one_way(clock, call.guest, *call.origin, {}, one_has_ended),
                one_way(clock, *call.origin, call.guest, std::move(for_guest), one_has_ended));
}

}  // namespace airlock::gateway
