#include "session/test_rig.h"

namespace airlock::session {
namespace {

using ::testing::SizeIs;

struct Metering : OneSandbox {
  // The guest spends `busy` and `idle` ticks while the first sample is taken.
  std::vector<Sample> first_read(uint64_t busy = 0, uint64_t idle = 0) {
    const auto pending = begin(sessions->meter().read(ours, sandbox));
    guest.usage.set_busy_ticks(guest.usage.busy_ticks() + busy);
    guest.usage.set_idle_ticks(guest.usage.idle_ticks() + idle);
    advance(200ms);
    return must(pending->value());
  }

  std::vector<Sample> read() { return must(run(sessions->meter().read(ours, sandbox))); }
};

TEST_F(Metering, TheFirstSampleCountsNothingFromBeforeIt) {
  guest.usage.set_busy_ticks(1'000'000);
  EXPECT_EQ(first_read(10, 30).at(0).cpu_share, 0.25);
}

TEST_F(Metering, ACounterThatGoesBackIsNoLoad) {
  first_read(10, 30);
  guest.usage.set_busy_ticks(0);
  advance(kSampleInterval);
  EXPECT_EQ(read().at(1).cpu_share, 0);
}

TEST_F(Metering, OnlySandboxesThatExpireOrWereAskedAboutAreMeasured) {
  advance(kSampleInterval);
  EXPECT_THAT(guest.received(Call::kUsage), SizeIs(0));
  create({.lifecycle = {.expiry = Expiry{.after = 1h}}});
  advance(kSampleInterval);
  EXPECT_THAT(guest.received(Call::kUsage), SizeIs(1));
}

TEST_F(Metering, MeasuringIsNoUseAndWakesNothing) {
  const auto idle_deadline = get(sandbox).expires_at;
  first_read();
  advance(kSampleInterval);
  EXPECT_EQ(get(sandbox).expires_at, idle_deadline);
  perform(sandbox, OperationKind::kSuspend);
  advance(10 * kSampleInterval);
  EXPECT_THAT(read(), SizeIs(2));
  EXPECT_EQ(get(sandbox).state, SandboxState::kSuspended);
}

TEST_F(Metering, ASilentGuestHoldsAReaderForThreeSecondsAtMost) {
  guest.usage_gate.shut();
  const auto pending = begin(sessions->meter().read(ours, sandbox));
  advance(3s);
  EXPECT_THAT(must(pending->value()), SizeIs(0));
}

TEST_F(Metering, OnlyTheLatestSamplesAreKept) {
  const Time first = first_read().at(0).time;
  for (size_t count = 1; count <= kMostSamples; ++count) {
    clock.advance(kSampleInterval + 1ms);
    ASSERT_THAT(read(), SizeIs(std::min(count + 1, kMostSamples)));
  }
  EXPECT_GT(read().front().time, first);
}

}  // namespace
}  // namespace airlock::session
