#include "model/image_ref.h"

#include <rapidcheck.h>

#include "base/test_support.h"

namespace airlock {
namespace {

std::string full(std::string_view text) { return must(ImageRef::parse(text)).text(); }

TEST(ImageRef, FillsInDockersDefaults) {
  EXPECT_EQ(full("debian"), "docker.io/library/debian:latest");
  EXPECT_EQ(full("python:3.13-slim"), "docker.io/library/python:3.13-slim");
  EXPECT_EQ(full("acme/app"), "docker.io/acme/app:latest");
  EXPECT_EQ(full("index.docker.io/alpine"), "docker.io/library/alpine:latest");
  EXPECT_EQ(full("GHCR.io/a/b__c/d--e.f:V_1"), "ghcr.io/a/b__c/d--e.f:V_1");
}

TEST(ImageRef, TellsARegistrysPortFromATag) {
  EXPECT_EQ(full("localhost:5000/app"), "localhost:5000/app:latest");
  EXPECT_EQ(full("localhost/app:5000"), "localhost/app:5000");
  EXPECT_EQ(full("localhost:5000"), "docker.io/library/localhost:5000");
  EXPECT_EQ(full("127.0.0.1:5000/app:1"), "127.0.0.1:5000/app:1");
  EXPECT_EQ(full("[0::1]:5000/app"), "[::1]:5000/app:latest");
}

TEST(ImageRef, TakesADigestWithOrWithoutATag) {
  const std::string digest = "sha256:" + std::string(64, 'a');
  EXPECT_EQ(full("a/b@" + digest), "docker.io/a/b@" + digest);
  EXPECT_EQ(full("a/b:1@" + digest), "docker.io/a/b:1@" + digest);
}

TEST(ImageRef, NamesThePartThatIsWrong) {
  for (const auto& [text, words] : {std::pair{"", "a repository"},
                                    {"Debian", "not \"Debian\""},
                                    {"a//b", "a repository"},
                                    {"a/../b", "a repository"},
                                    {"a___b", "a repository"},
                                    {"a?b", "a repository"},
                                    {"a:", "a tag"},
                                    {"a:-1", "a tag"},
                                    {"a@sha256:12", "a digest"},
                                    {"a.test:0/b", "a registry"},
                                    {"a.test:65536/b", "a registry"},
                                    {"0x7f.1/b", "a registry"},
                                    {"https://a.test/b", "no scheme"},
                                    {"me:secret@a.test/b", "must not hold a login"}}) {
    EXPECT_THAT(ImageRef::parse(text), FailsWith(Code::kInvalid, words)) << text;
  }
}

TEST(ImageRef, BoundsTheRepositoryAndTheTag) {
  EXPECT_TRUE(ImageRef::parse("a.test/" + std::string(255, 'a') + ":" + std::string(128, 'a')));
  EXPECT_FALSE(ImageRef::parse("a.test/" + std::string(256, 'a')));
  EXPECT_FALSE(ImageRef::parse("a:" + std::string(129, 'a')));
}

TEST(ImageRef, KnowsE2BsDefaultImage) {
  EXPECT_TRUE(must(ImageRef::parse("e2bdev/base")).is_our_base());
  EXPECT_TRUE(must(ImageRef::parse("docker.io/e2bdev/base:latest")).is_our_base());
  EXPECT_FALSE(must(ImageRef::parse("a.test/e2bdev/base")).is_our_base());
}

TEST(ImageRef, ItsFullSpellingMeansTheSame) {
  EXPECT_TRUE(rc::check([] {
    const auto piece =
        rc::gen::element<std::string>("a", "b.c", "/", ":", "1", "localhost", ".", "docker.io");
    std::string text;
    for (const std::string& each : *rc::gen::resize(6, rc::gen::container<std::vector<std::string>>(piece))) {
      text += each;
    }
    if (const auto image = ImageRef::parse(text)) RC_ASSERT(must(ImageRef::parse(image->text())) == *image);
  }));
}

}  // namespace
}  // namespace airlock
