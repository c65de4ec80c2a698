#include <gtest/gtest.h>

#include "base/log_fields.h"

namespace airlock::log {
namespace {

TEST(Log, NoTextCanForgeAFieldOrALine) {
  const std::vector<Field> fields{
      {"a", "x status=200"}, {"b", "\"\n\\"}, {"none", ""}, {"c", "plain"}, {"n", 7}};
  EXPECT_EQ(format_record(Format::kText, "one\ntwo", fields),
            R"(one\x0atwo a="x status=200" b="\"\\x0a\\" c=plain n=7)");
  EXPECT_EQ(format_record(Format::kJson, "\"\xff", fields),
            R"("message":"\"\\xff","a":"x status=200","b":"\"\\x0a\\","c":"plain","n":7)");
}

}  // namespace
}  // namespace airlock::log
