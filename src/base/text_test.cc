#include "base/text.h"

#include <rapidcheck.h>

#include "base/crypto.h"
#include "base/id.h"
#include "base/test_support.h"

namespace airlock {
namespace {

TEST(Text, PrintableKeepsWordsAndSpellsOutWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("naïve 日本"), "naïve 日本");
  EXPECT_EQ(printable("a\x1b[0m\nb"), "a\\x1b[0m\\x0ab");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
}

TEST(Text, OverlongFormsSurrogatesAndStumpsAreNotUtf8) {
  for (const char* const bad : {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\x80"}) {
    EXPECT_TRUE(to_valid_utf8(bad).starts_with("\uFFFD")) << printable(bad);
  }
}

TEST(Text, ANumberMustBeTheWholeTextAndFit) {
  EXPECT_EQ(parse_number<uint8_t>("255"), 255);
  for (const char* const bad : {"256", "", "1 ", "-1", "0x1"})
    EXPECT_FALSE(parse_number<uint8_t>(bad)) << bad;
}

TEST(Spellings, AnyBytesComeBackFromHexAndBase64) {
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    RC_ASSERT(from_hex(to_hex(bytes)).value() == bytes);
    RC_ASSERT(from_base64(to_base64(bytes)).value() == bytes);
  }));
}

TEST(Spellings, Base64IsStrict) {
  for (const char* const bad : {"aGk", "a=Gk", "aGk=\n", " aGk", "====", "aG_-"})
    EXPECT_FALSE(from_base64(bad)) << bad;
}

TEST(Spellings, Sha256MatchesThePublishedVector) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Spellings, AUuidHasOnlyOneHyphenatedForm) {
  const Uuid id = Uuid::random();
  EXPECT_EQ(Uuid::parse(id.text()), id);
  EXPECT_FALSE(Uuid::parse(id.hex()));
  EXPECT_FALSE(Uuid::parse(id.text() + "-"));
}

}  // namespace
}  // namespace airlock
