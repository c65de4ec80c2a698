#include "guest/output_log.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace airlock::guest {
namespace {

TEST(OutputLog, AReaderFromAnywhereGetsTheRestOrIsToldOfTheGap) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& pieces) {
    std::atomic<size_t> total = 0;
    OutputLog log{total};
    std::string all;
    for (const std::string& piece : pieces) {
      log.append(wire::Output::STDOUT, piece + ".");
      all += piece + ".";
    }
    log.shrink(*rc::gen::inRange<size_t>(0, log.size() + 1), log.end());
    RC_ASSERT(total == log.size());

    uint64_t position = *rc::gen::inRange<uint64_t>(0, all.size() + 1);
    uint64_t expected = position;
    while (const auto reply = log.read(position)) {
      if (reply->has_gap()) {
        RC_ASSERT(expected < log.begin());
        expected = reply->gap().position();
        continue;
      }
      const std::string& data = reply->output().data();
      RC_ASSERT(data == all.substr(expected, data.size()));
      expected += data.size();
      RC_ASSERT(reply->output().position() == expected);
    }
    RC_ASSERT(expected == all.size());
  }));
}

TEST(OutputLog, AFloodOfSingleBytesStaysWithinTheCapacity) {
  std::atomic<size_t> total = 0;
  {
    OutputLog log{total};
    for (int i = 0; i < 100'000; ++i) log.append(wire::Output::STDERR, "x");
    EXPECT_EQ(log.end() - log.begin(), OutputLog::kCapacity / (1 + OutputLog::kChunkOverhead));
    EXPECT_LE(total, OutputLog::kCapacity);
  }
  EXPECT_EQ(total, 0);
}

TEST(OutputLog, ShrinkingSparesWhatAReaderStillNeeds) {
  std::atomic<size_t> total = 0;
  OutputLog log{total};
  for (const char* piece : {"ab", "cd", "ef"}) log.append(wire::Output::STDOUT, piece);
  log.shrink(0, 3);
  EXPECT_EQ(log.begin(), 2);
}

}  // namespace
}  // namespace airlock::guest
