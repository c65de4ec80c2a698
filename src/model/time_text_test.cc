#include "model/time_text.h"

#include <rapidcheck.h>

#include "base/test_support.h"

namespace airlock {
namespace {

Result<Duration> duration(std::string_view text) { return parse_duration("timeout", text); }

TEST(Durations, TakeEachUnitAndAFraction) {
  EXPECT_EQ(must(duration("30s")), 30s);
  EXPECT_EQ(must(duration("1.5m")), 90s);
  EXPECT_EQ(must(duration("2h")), 2h);
  EXPECT_EQ(must(duration("0.25d")), 6h);
  EXPECT_EQ(must(duration("0.001s")), 1ms);
}

TEST(Durations, NeverRoundDownToNothing) { EXPECT_EQ(must(duration("0.000000000000000000001s")), 1ns); }

TEST(Durations, RefuseEveryOtherSpelling) {
  for (const char* text : {"", "s", "30", "0s", "0.0m", "-1s", "+1s", "5ms", "1h30m", "1.s", ".5s", "1.2.3s",
                           "1e3s", " 1s", "1 s", "1S", "0.0000000000000000000001s"}) {
    EXPECT_THAT(duration(text), FailsWith(Code::kInvalid, "timeout must be a positive number")) << text;
  }
}

TEST(Durations, EndAtTenYearsWithoutOverflowing) {
  EXPECT_EQ(must(duration("3650d")), kLongestDuration);
  for (const char* text : {"3650.1d", "3651d", "9223372036854775807s", "99999999999999999999999d"}) {
    EXPECT_THAT(duration(text), FailsWith(Code::kInvalid, "at most 3650d")) << text;
  }
}

TEST(Durations, AgreeWithIntegerArithmetic) {
  EXPECT_TRUE(rc::check([] {
    const auto thousandths = *rc::gen::inRange<int64_t>(1, 80'000'000);
    const auto text = fmt::format("{}.{:03}h", thousandths / 1000, thousandths % 1000);
    RC_ASSERT(must(duration(text)) == thousandths * 3600ms);
  }));
}

TEST(Times, AreWrittenInUtcToTheMicrosecond) {
  EXPECT_EQ(format_time(Time{1'709'210'096s + 789'012'345ns}), "2024-02-29T12:34:56.789012Z");
  EXPECT_EQ(format_time(Time{-1ns}), "1969-12-31T23:59:59.999999Z");
  EXPECT_EQ(format_time(Time::min()), "1677-09-21T00:12:43.145224Z");
}

TEST(Times, AreReadWithAnyOffset) {
  EXPECT_EQ(parse_time("1970-01-01T01:30:00+01:30"), Time{});
  EXPECT_EQ(parse_time("1970-01-01t00:00:00.5-01:00"), Time{1h + 500ms});
  EXPECT_EQ(parse_time("1970-01-01T00:00:00.1234567891z"), Time{123'456'789ns});
}

TEST(Times, ThatDoNotExistAreRefused) {
  for (const char* text : {"", "2023-02-29T00:00:00Z", "2024-13-01T00:00:00Z", "2024-01-01T24:00:00Z",
                           "2024-01-01T00:00:00", "2024-01-01T00:00:00.Z", "2024-01-01T00:00:00.5",
                           "2024-01-01T00:00:00+24:00", "2024-01-01T00:00:00Zx", "9999-01-01T00:00:00Z"}) {
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
  }
}

TEST(Times, ComeBackFromTheirText) {
  EXPECT_TRUE(rc::check([] {
    const int64_t limit = 7'000'000'000'000'000;
    const Time time{1us * *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(-limit, limit))};
    RC_ASSERT(parse_time(format_time(time)) == time);
  }));
}

TEST(Durations, AreWrittenInSeconds) {
  EXPECT_EQ(format_duration(6h), "21600s");
  EXPECT_EQ(format_duration(1500ms), "1.5s");
  EXPECT_EQ(format_duration(1ns), "0.000000001s");
}

}  // namespace
}  // namespace airlock
