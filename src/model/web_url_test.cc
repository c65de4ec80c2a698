#include "model/web_url.h"

#include "base/test_support.h"

namespace airlock {
namespace {

TEST(WebUrl, HasOneSpelling) {
  EXPECT_EQ(WebUrl::parse("https://A.test:443?x#y")->text(), "https://a.test/?x");
  EXPECT_EQ(WebUrl::parse("http://[0::1]:5000/a%2Fb")->text(), "http://[::1]:5000/a%2Fb");
  EXPECT_EQ(WebUrl::of(must(ImageRef::parse("debian")), true).text(),
            "https://registry-1.docker.io/v2/library/debian");
}

TEST(WebUrl, RefusesWhatTwoReadersCouldTakeDifferently) {
  for (const char* const text :
       {"ftp://a.test/", "https://me@a.test/", "https://a.test\\@b.test/", "https://a.test/a b",
        "https://a.test:0/", "https://a.test:/", "https://::1/", "https://0x7f.1/", "https:///a"}) {
    EXPECT_FALSE(WebUrl::parse(text)) << text;
  }
}

TEST(WebUrl, FollowsEachFormOfALocation) {
  const WebUrl from = *WebUrl::parse("https://a.test:8/b/c?d/e");
  EXPECT_EQ(from.follow("http://z.test")->text(), "http://z.test/");
  EXPECT_EQ(from.follow("//z.test/y")->text(), "https://z.test/y");
  EXPECT_EQ(from.follow("/y?u=http://z")->text(), "https://a.test:8/y?u=http://z");
  EXPECT_EQ(from.follow("y")->text(), "https://a.test:8/b/y");
  EXPECT_EQ(from.follow("?y")->text(), "https://a.test:8/b/c?y");
}

}  // namespace
}  // namespace airlock
