#include "gateway/masker.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace airlock::gateway {
namespace {

TEST(Masker, HoldsBackTheBeginningOfASecretOnlyOnceItIsLongEnoughToTell) {
  Masker masker{{"secret-1"}};
  EXPECT_EQ(masker.feed("a sec"), "a sec");
  EXPECT_EQ(masker.feed("ond, a secr"), "ond, a ");
  EXPECT_EQ(masker.feed("etary, a secr"), "secretary, a ");
  EXPECT_EQ(masker.feed("et-1, a secre"), "********, a ");
  EXPECT_EQ(masker.finish(), "secre");
}

TEST(Masker, LeavesASecretThatIsTooShort) {
  EXPECT_EQ((Masker{{"abc", "wxyz"}}.feed("abc wxyz")), "abc ****");
}

TEST(Masker, HoweverAStreamIsCutOnlyTheFirstBytesOfASecretCanPass) {
  const auto text = rc::gen::container<std::string>(rc::gen::element('a', 'b'));
  EXPECT_TRUE(rc::check([&] {
    const std::vector<std::string> secrets{"abab" + *rc::gen::resize(3, text), "bbaab"};
    Masker masker{secrets};
    std::string in;
    std::string out;
    for (const std::string& piece : *rc::gen::container<std::vector<std::string>>(rc::gen::resize(6, text))) {
      in += piece;
      out += masker.feed(piece);
    }
    out += masker.finish();
    std::string whole = in;
    masker.mask(whole);

    RC_ASSERT(out.size() == in.size());
    for (size_t i = 0; i < in.size(); ++i) RC_ASSERT(out[i] == in[i] || out[i] == whole[i]);
    for (const std::string& secret : secrets) {
      for (size_t at = in.find(secret); at != std::string::npos; at = in.find(secret, at + 1)) {
        RC_ASSERT(out.find_first_not_of('*', at + kShortestMasked - 1) >= at + secret.size());
      }
    }
  }));
}

}  // namespace
}  // namespace airlock::gateway
