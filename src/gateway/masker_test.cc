#include "gateway/masker.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace airlock::gateway {
namespace {

TEST(Masker, HoldsBackTheLastLineUntilItIsToldToLetGo) {
  Masker masker{{"secret-1"}};
  EXPECT_EQ(masker.feed("one\na sec"), "one\n");
  EXPECT_EQ(masker.feed("ret-1\n"), "a ********\n");
  EXPECT_FALSE(masker.holds_back());
  EXPECT_EQ(masker.feed(std::string(130, '.') + "secr"), "......");
  EXPECT_EQ(masker.let_go(), std::string(124, '.') + "secr");
  EXPECT_EQ(masker.feed("et-1\n"), "****\n");
}

TEST(Masker, HoldsBackAllOfALongSecret) {
  const std::string secret(300, 's');
  Masker masker{{secret}};
  EXPECT_EQ(masker.feed(secret.substr(1)), "");
  EXPECT_EQ(masker.feed("s\n"), std::string(300, '*') + "\n");
}

TEST(Masker, LeavesASecretThatIsTooShort) {
  EXPECT_EQ((Masker{{"abc", "wxyz"}}.feed("abc wxyz\n")), "abc ****\n");
}

TEST(Masker, HoweverAStreamIsCutItIsMaskedAsIfWholeAndTheSizesOfItsPiecesTellNothing) {
  const auto letters = rc::gen::container<std::string>(rc::gen::element('a', 'b'));
  const auto text =
      rc::gen::container<std::string>(rc::gen::weightedElement<char>({{90, 'a'}, {90, 'b'}, {1, '\n'}}));
  EXPECT_TRUE(rc::check([&] {
    Masker masker{{"abab" + *rc::gen::resize(3, letters), "bbaab"}};
    Masker stranger{{"another secret"}};
    std::string in;
    std::string out;
    for (const std::string& piece :
         *rc::gen::container<std::vector<std::string>>(rc::gen::resize(20, text))) {
      in += piece;
      const std::string_view passed = masker.feed(piece);
      RC_ASSERT(passed.size() == stranger.feed(piece).size());
      out += passed;
    }
    masker.mask(in);
    RC_ASSERT(out + masker.let_go() == in);
  }));
}

}  // namespace
}  // namespace airlock::gateway
