#include "launcher/node_lease.h"

#include <poll.h>

#include <ctime>

#include "base/packet.h"
#include "base/stream.h"
#include "watchdog/protocol.h"

namespace airlock::launcher {
namespace {

using Verb = watchdog::Order::Verb;

constexpr Duration kAnswerLimit = 30s;

Result<> order(const Fd& socket, Verb verb, int64_t number) {
  const auto sent = send_packet(socket, encode(watchdog::Order{.verb = verb, .number = number}));
  return sent ? sent : fail(Code::kUnavailable, "reach the watchdog: {}", sent.error().message);
}

}  // namespace

Duration Lease::now() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

Result<> Lease::extend_to(Duration end) {
  if (end <= end_.load()) return {};
  TRY(order(watchdog_, Verb::kExtend, end.count()));
  end_ = end;
  return {};
}

Task<Result<>> Lease::wait_until_thawed(Clock& clock) {
  const int64_t number = ++asked_;
  CO_TRY(co_await with_deadline(clock, kAnswerLimit, "wait for the watchdog to thaw the sandboxes",
                                await_answer(order(watchdog_, Verb::kConfirm, number), number)));
  if (was_frozen_) co_return fail(Code::kUnavailable, "the node's lease has lapsed");
  co_return Result<>{};
}

Task<Result<>> Lease::forfeit(Clock& clock) {
  end_ = Duration{};
  const int64_t number = ++asked_;
  return with_deadline(clock, kAnswerLimit, "wait for the watchdog to kill the sandboxes",
                       await_answer(order(watchdog_, Verb::kForfeit, number), number));
}

Task<Result<>> Lease::await_answer(Result<> sent, int64_t number) {
  CO_TRY(std::move(sent));
  const Mutex::Lock turn = co_await hearing_.lock();
  while (answered_ < number) {
    const auto packet = receive_packet(watchdog_);
    if (!packet && packet.error().code == Code::kExhausted) {
      CO_TRY(co_await wait_readable_alone(watchdog_));
      continue;
    }
    if (!packet) co_return while_doing("hear from the watchdog", packet.error());
    CO_TRY(const auto answer, decode<watchdog::Answer>(packet->bytes));
    answered_ = answer.number;
    was_frozen_ = answer.is_frozen != 0;
  }
  co_return Result<>{};
}

Result<> Lease::check_watchdog() const {
  pollfd closed{.fd = watchdog_.get()};
  if (::poll(&closed, 1, 0) > 0) return fail(Code::kUnavailable, "the lease's watchdog has ended");
  return {};
}

}  // namespace airlock::launcher
