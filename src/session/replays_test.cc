#include "session/replays.h"

#include "control/test_rig.h"

namespace airlock::session {
namespace {

struct Replaying : control::Rig {
  Task<Result<uint64_t>> write(bool succeeds) {
    co_await gate.pass();
    if (!succeeds) co_return fail(Code::kNoSpace, "full");
    co_return ++writes;
  }

  Task<Result<uint64_t>> once(std::optional<Idempotency> idempotency, bool succeeds = true) {
    return replays.once(ours, {}, std::move(idempotency), write(succeeds));
  }

  control::Gate gate;
  uint64_t writes = 0;
  TaskGroup background{loop.executor()};
  Replays replays{background, clock, 2};
};

TEST_F(Replaying, AWriteIsRememberedForAMinute) {
  EXPECT_EQ(must(run(once(key("k")))), 1U);
  advance(59s);
  EXPECT_EQ(must(run(once(key("k")))), 1U);
  EXPECT_THAT(run(once(key("k", "other"))), FailsWith(Code::kKeyReused, ""));
  EXPECT_THAT(run(replays.once(ours, SandboxId::random(), key("k"), write(true))),
              FailsWith(Code::kKeyReused, ""));
  EXPECT_EQ(must(run(replays.once(theirs, {}, key("k"), write(true)))), 2U);
  advance(1s);
  EXPECT_EQ(must(run(once(key("k")))), 3U);
}

TEST_F(Replaying, ARetryWaitsForTheWriteThatItsClientAbandoned) {
  gate.shut();
  begin(once(key("k")));
  loop.run(calls.cancel_and_join());
  EXPECT_EQ(gate.waiting(), 1U);
  const auto retry = begin(once(key("k")));
  gate.open();
  settle();
  EXPECT_EQ(must(retry->value()), 1U);
  EXPECT_EQ(writes, 1U);
}

TEST_F(Replaying, AFailureIsNotRememberedAndNothingIsForgottenEarly) {
  EXPECT_THAT(run(once(key("a"), false)), FailsWith(Code::kNoSpace, "full"));
  for (const char* name : {"a", "b"}) must(run(once(key(name))));
  EXPECT_THAT(run(once(key("c"))), FailsWith(Code::kExhausted, "too many"));
  EXPECT_EQ(must(run(once(key("a")))), 1U);
  EXPECT_EQ(must(run(once(std::nullopt))), 3U);
}

TEST_F(Replaying, EachTenantHasItsOwnRoomAndGetsItBack) {
  for (const char* name : {"a", "b"}) must(run(once(key(name))));
  EXPECT_TRUE(run(replays.once(theirs, {}, key("a"), write(true))));
  advance(Replays::kLifetime);
  EXPECT_TRUE(run(once(key("c"))));
}

}  // namespace
}  // namespace airlock::session
