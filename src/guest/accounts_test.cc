#include "guest/accounts.h"

#include "base/test_support.h"
#include "guest/trust_store.h"

namespace airlock::guest {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Pair;

Accounts sample() {
  return {"broken\nuser:x:1000:1000::/home/user:/bin/bash\nnoid:x:4294967295:1::/:\nbare:x:7:8:::\n",
          "user:x:1000:user\nsudo:x:27:other,user\nusers:x:100:username\nbroken:x:\n"};
}

TEST(Accounts, FindsTheDefaultUserWithItsGroups) {
  const Account account = must(sample().find(""));
  EXPECT_EQ(account.home, "/home/user");
  EXPECT_THAT(account.groups, ElementsAre(1000, 27));
  EXPECT_EQ(must(sample().find("7")).shell, "/bin/sh");
}

TEST(Accounts, AnIdThatTheKernelWouldIgnoreIsNoAccount) {
  EXPECT_THAT(sample().find("noid"), FailsWith(Code::kInvalid, "no user noid"));
}

TEST(Accounts, ANumberNeedsNoEntry) {
  const Account account = must(sample().find("4242"));
  EXPECT_EQ(std::tuple(account.name, account.uid, account.gid, account.home),
            std::tuple("4242", 4242, 0, "/"));
  EXPECT_THAT(sample().find("4294967295"), FailsWith(Code::kInvalid, "no user"));
}

TEST(Accounts, AGroupThatIsGivenIsTheOnlyOne) {
  for (const char* const who : {"user:users", "1000:100"}) {
    const Account account = must(sample().find(who));
    EXPECT_EQ(std::tuple(account.name, account.gid), std::tuple("user", 100));
    EXPECT_THAT(account.groups, ElementsAre(100));
  }
  EXPECT_EQ(must(Accounts{"", ""}.find("5:6")).gid, 6);
  EXPECT_EQ(must(Accounts{"", ""}.find("5:root")).gid, 0);
  EXPECT_THAT(must(sample().find("user:")).groups, ElementsAre(1000, 27));
  EXPECT_THAT(sample().find("user:staff"), FailsWith(Code::kInvalid, "no group staff"));
  EXPECT_THAT(sample().find("user:4294967295"), FailsWith(Code::kInvalid, "no group"));
  EXPECT_THAT(sample().find(":0"), FailsWith(Code::kInvalid, "no user"));
}

TEST(Accounts, RootOutlivesItsFile) { EXPECT_EQ(must(Accounts{"", ""}.find("root")).uid, 0); }

TEST(Accounts, AnIdWithoutANameIsSpelledAsANumber) {
  EXPECT_EQ(sample().user_name(1000), "user");
  EXPECT_EQ(sample().group_name(28), "28");
}

TEST(Account, ResolvesPathsFromItsHome) {
  const Account account{.home = "/home/user"};
  for (const auto& [given, resolved] : {std::pair{"a/./b/", "/home/user/a/b"},
                                        {"~", "/home/user"},
                                        {"~//a", "/home/user/a"},
                                        {"~a", "/home/user/~a"},
                                        {"../../..", "/"},
                                        {"//tmp/", "/tmp"}}) {
    EXPECT_EQ(must(account.resolve(given)).native(), resolved);
  }
  EXPECT_THAT(account.resolve(""), FailsWith(Code::kInvalid, "path"));
  EXPECT_THAT(account.resolve({"/etc\0/x", 7}), FailsWith(Code::kInvalid, "NUL"));
}

TEST(Environment, TheImagesSettingsGoOverTheDefaults) {
  const Environment environment =
      default_environment({.name = "user"}, "# A=no\nPATH=\"/opt/bin\"\n export B='x=y'\n=no\nC=\nD\n");
  EXPECT_THAT(environment, IsSupersetOf({Pair("PATH", "/opt/bin"), Pair("B", "x=y"), Pair("C", ""),
                                         Pair("USER", "user")}));
  EXPECT_EQ(environment.size(), 8 + kTrustVariables.size());
}

TEST(Environment, NamesTheTrustStoreUnlessTheImageNamesAnother) {
  EXPECT_THAT(default_environment({}, "SSL_CERT_FILE=/mine\n"),
              IsSupersetOf({Pair("SSL_CERT_FILE", "/mine"), Pair("REQUESTS_CA_BUNDLE", kTrustBundle)}));
}

}  // namespace
}  // namespace airlock::guest
