#include "base/task.h"

#include <sys/socket.h>

#include <thread>

#include "base/clock.h"
#include "base/defer.h"
#include "base/loop.h"
#include "base/stream.h"
#include "base/test_support.h"

namespace airlock {
namespace {

using ::testing::ElementsAre;

struct Tasks : ::testing::Test {
  ~Tasks() override { loop.run(group.cancel_and_join()); }

  void advance(Duration duration) {
    loop.settle();
    clock.advance(duration);
    loop.settle();
  }

  Task<Result<int>> answer_after(Duration delay) {
    const Defer note{[this] { events.emplace_back("unwound"); }};
    co_await clock.sleep(delay);
    events.emplace_back("answered");
    co_return 42;
  }

  Task<> hold_for_a_second(std::string name) {
    const auto lock = co_await mutex.lock();
    events.push_back(name);
    co_await clock.sleep(1s);
  }

  Loop loop;
  ManualClock clock;
  Mutex mutex;
  std::vector<std::string> events;
  std::optional<Result<int>> outcome;
  TaskGroup group{loop.executor()};
};

TEST_F(Tasks, ADeadlineCancelsAtItsLimitAndNotBefore) {
  group.spawn(store_in(outcome, with_deadline(clock, 10s, "think", answer_after(1h))));
  advance(9s);
  EXPECT_FALSE(outcome);
  advance(1s);
  EXPECT_THAT(outcome.value(), FailsWith(Code::kTimeout, "think: timed out after 10 s"));
  EXPECT_THAT(events, ElementsAre("unwound"));
}

TEST_F(Tasks, WorkThatEndsInTimeKeepsItsValue) {
  group.spawn(store_in(outcome, with_deadline(clock, 10s, "think", answer_after(9s))));
  advance(9s);
  EXPECT_EQ(must(outcome.value()), 42);
}

TEST_F(Tasks, CancellingARaceUnwindsBothSidesBeforeTheJoinEnds) {
  group.spawn(store_in(outcome, first_of(answer_after(1s), answer_after(2s))));
  loop.settle();
  loop.run(group.cancel_and_join());
  EXPECT_THAT(events, ElementsAre("unwound", "unwound"));
  EXPECT_FALSE(outcome);
}

TEST_F(Tasks, AMutexAdmitsInOrderAndSkipsACancelledWaiter) {
  TaskGroup impatient{loop.executor()};
  group.spawn(hold_for_a_second("a"));
  impatient.spawn(hold_for_a_second("b"));
  group.spawn(hold_for_a_second("c"));
  loop.settle();
  loop.run(impatient.cancel_and_join());
  EXPECT_THAT(events, ElementsAre("a"));
  advance(1s);
  EXPECT_THAT(events, ElementsAre("a", "c"));
}

TEST_F(Tasks, AJobRunsOnAnotherThread) {
  Workers workers{1};
  EXPECT_NE(loop.run(workers.run([] { return std::this_thread::get_id(); })), std::this_thread::get_id());
}

TEST_F(Tasks, AStreamCarriesBytesAndThenItsEnd) {
  auto [near, far] = must(make_socket_pair(SOCK_STREAM));
  auto writer = make_stream(loop.executor(), std::move(near));
  const auto reader = make_stream(loop.executor(), std::move(far));
  must(loop.run(writer->write("hello")));
  writer.reset();
  std::string buffer(16, '\0');
  EXPECT_EQ(buffer.substr(0, must(loop.run(reader->read_some(buffer)))), "hello");
  EXPECT_EQ(must(loop.run(reader->read_some(buffer))), 0U);
}

}  // namespace
}  // namespace airlock
