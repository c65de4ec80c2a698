#include "guest/usage.h"

#include <gtest/gtest.h>

namespace airlock::guest {
namespace {

TEST(Usage, CountsAllCpusTogetherAndCacheAsFree) {
  const wire::Usage usage = parse_usage(
      "cpu  1 2 4 100 200 8 16 0 0 0\ncpu0 1 1 1 1 1 1 1 0 0 0\n",
      "MemTotal:  1000 kB\nMemFree: 100 kB\nMemAvailable: 700 kB\nCached: 500 kB\nSwapCached: 9 kB\n");
  EXPECT_EQ(usage.busy_ticks(), 31U);
  EXPECT_EQ(usage.idle_ticks(), 300U);
  EXPECT_EQ(usage.memory_total(), 1000U * 1024);
  EXPECT_EQ(usage.memory_used(), 300U * 1024);
  EXPECT_EQ(usage.memory_cached(), 500U * 1024);
}

}  // namespace
}  // namespace airlock::guest
