#include "control/build/lines.h"

#include <fmt/ranges.h>
#include <rapidcheck.h>

#include "base/test_support.h"
#include "base/text.h"

namespace airlock::control {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> cut(const std::vector<std::string>& pieces) {
  std::vector<std::string> taken;
  Lines lines{[&](std::string line) { taken.push_back(std::move(line)); }};
  for (const std::string& piece : pieces) lines.add(piece);
  lines.flush();
  return taken;
}

TEST(Lines, EndAtEitherKindOfBreak) {
  EXPECT_THAT(cut({"one\r\ntw", "o\n\n10%\r20%"}), ElementsAre("one", "two", "10%", "20%"));
}

TEST(Lines, ThatAreLongAreCutBetweenCharacters) {
  std::string text = "a";
  while (text.size() < 3 * Lines::kLongest) text += "\u20AC";
  const auto lines = cut({text});
  EXPECT_EQ(lines.size(), 4);
  EXPECT_EQ(fmt::to_string(fmt::join(lines, "")), text);
}

TEST(Lines, AreBoundedTextWhateverTheBytesAndHoweverTheyArrive) {
  EXPECT_TRUE(rc::check([](std::vector<std::string> pieces, char filler) {
    pieces.emplace_back(2 * Lines::kLongest, filler);
    const auto lines = cut(pieces);
    RC_ASSERT(lines == cut({fmt::to_string(fmt::join(pieces, ""))}));
    for (const std::string& line : lines) {
      RC_ASSERT(line == to_valid_utf8(line) && !line.contains('\0') && line.size() <= 3 * Lines::kLongest);
    }
  }));
}

}  // namespace
}  // namespace airlock::control
