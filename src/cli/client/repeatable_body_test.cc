#include "cli/client/repeatable_body.h"

#include "base/loop.h"
#include "base/test_support.h"

namespace airlock::cli {
namespace {

// Its source is "abcdef", a byte at a time, and it keeps three of them.
struct Repeat : ::testing::Test {
  Task<Result<std::string_view>> read() {
    while (is_stalled) co_await resumed.wait();
    if (is_broken) co_return fail(Code::kInternal, "the disk broke");
    piece = rest.substr(0, 1);
    rest.erase(0, 1);
    co_return piece;
  }

  Task<Result<>> take(size_t pieces) {
    for (size_t i = 0; i < pieces; ++i) {
      CO_TRY(const std::string_view next, co_await body.next());
      sent += next;
    }
    co_return Result<>{};
  }

  Task<Result<>> take_twice(size_t first, size_t second) {
    CO_TRY(co_await take(first));
    if (!body.rewind()) co_return fail(Code::kTooLarge, "the start is gone");
    co_return co_await take(second);
  }

  Task<Result<>> be_refused_during_a_read() {
    is_stalled = true;
    CO_TRY(co_await first_of(take(1), take(0)));
    is_stalled = false;
    resumed.notify_all();
    co_return co_await take_twice(0, 7);
  }

  Result<> run(Task<Result<>> sender) { return loop.run(first_of(std::move(sender), body.feed())); }

  Loop loop;
  std::string rest = "abcdef";
  std::string piece;
  std::string sent;
  bool is_stalled = false;
  bool is_broken = false;
  Notifier resumed;
  RepeatableBody body{[this] { return read(); }, 3};
};

TEST_F(Repeat, GivesItsStartAgainAndThenTheRest) {
  must(run(take_twice(3, 7)));
  EXPECT_EQ(sent, "abcabcdef");
}

TEST_F(Repeat, DoesNotGoBackFromPastWhatItKeeps) {
  EXPECT_THAT(run(take_twice(4, 7)), FailsWith(Code::kTooLarge, "gone"));
}

TEST_F(Repeat, LosesNothingToARefusalDuringARead) {
  must(run(be_refused_during_a_read()));
  EXPECT_EQ(sent, "abcdef");
}

TEST_F(Repeat, FailsWithItsSource) {
  is_broken = true;
  EXPECT_THAT(run(take(1)), FailsWith(Code::kInternal, "the disk broke"));
}

}  // namespace
}  // namespace airlock::cli
