#include "guest/trust_store.h"

#include <sys/resource.h>

#include <csignal>

#include "base/test_support.h"

namespace airlock::guest {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string pem(std::string_view digits) {
  return fmt::format("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", digits);
}

struct Trust : ::testing::Test {
  Trust() {
    must(make_directories(path(kTrustBundle).parent_path()));
    must(make_directories(top / "etc/sudoers.d"));
    must(replace_file(path(kTrustBundle), pem("theirs"), 0644));
  }

  Path path(const Path& absolute) const { return top / absolute.relative_path(); }
  std::string bundle() const { return must(read_file(path(kTrustBundle))); }

  TempDir top;
};

TEST_F(Trust, TheRootJoinsTheBundleAndTheFilesFromWhichThatIsMade) {
  must(TrustStore{top.path()}.add("a", pem("ours")));
  EXPECT_TRUE(bundle().starts_with(pem("theirs")) && bundle().ends_with(pem("ours")));
  EXPECT_THAT(must(read_file(path(kEgressRootFile))), HasSubstr(pem("ours")));
  EXPECT_THAT(must(read_file(top / "etc/sudoers.d/airlock-egress")), HasSubstr(" NODE_EXTRA_CA_CERTS\"\n"));
}

TEST_F(Trust, ABundleThatTheTemplateNamesGetsTheRootOnceUnderAllItsNames) {
  must(replace_file(path("/own.pem"), pem("own"), 0644));
  create_symlink("own.pem", path("/alias.pem"));
  const Environment variables{{"SSL_CERT_FILE", "/alias.pem"},
                              {"CURL_CA_BUNDLE", "/own.pem"},
                              {"REQUESTS_CA_BUNDLE", "/missing.pem"}};
  must(TrustStore{top.path(), variables}.add("a", pem("first")));
  must(TrustStore{top.path(), variables}.add("b", pem("second")));
  const std::string own = must(read_file(path("/own.pem")));
  EXPECT_TRUE(own.starts_with(pem("own")) && own.ends_with(pem("second")) && !own.contains("first"));
  EXPECT_EQ(own.find("second"), own.rfind("second"));
  EXPECT_FALSE(file_exists(path("/missing.pem")));
}

TEST_F(Trust, AnImageThatKeepsItsRootsElsewhereHasThemAndOursInBothPlaces) {
  const Path elsewhere = path("/etc/ssl/ca-bundle.pem");
  rename(path(kTrustBundle), elsewhere);
  must(TrustStore{top.path()}.add("a", pem("ours")));
  EXPECT_TRUE(bundle().starts_with(pem("theirs")) && bundle().ends_with(pem("ours")));
  EXPECT_EQ(must(read_file(elsewhere)), bundle());
}

TEST_F(Trust, ARootWithTheSameKeyChangesNothingEvenAfterABoot) {
  TrustStore store{top.path()};
  must(store.add("a", pem("ours")));
  const std::string before = bundle();
  must(store.add("a", pem("signed again")));
  must(TrustStore{top.path()}.add("a", pem("signed again")));
  EXPECT_EQ(bundle(), before);
}

TEST_F(Trust, ARootWithAnotherKeyTakesThePlaceOfTheLast) {
  must(TrustStore{top.path()}.add("a", pem("first and longer")));
  must(replace_file(path(kTrustBundle), bundle() + pem("the user's"), 0644));
  must(TrustStore{top.path()}.add("b", pem("second")));
  for (const char* const kept : {"theirs", "the user's", "second"})
    EXPECT_THAT(bundle(), HasSubstr(pem(kept)));
  EXPECT_THAT(bundle(), Not(HasSubstr("first")));
  EXPECT_TRUE(must(read_file(path(kEgressRootFile))).ends_with(pem("second")));
}

TEST_F(Trust, ABootMendsABundleThatHasLostTheRoot) {
  must(TrustStore{top.path()}.add("a", pem("ours")));
  must(replace_file(path(kTrustBundle), pem("theirs"), 0644));
  must(TrustStore{top.path()}.add("a", pem("ours")));
  EXPECT_THAT(bundle(), HasSubstr(pem("ours")));
}

TEST_F(Trust, WithoutRoomTheBundleIsAsItWasAndALaterTrySucceeds) {
  const std::string before = pem(std::string(1000, 'x'));
  must(replace_file(path(kTrustBundle), before, 0644));
  TrustStore store{top.path()};
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = before.size() + 40, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const auto added = store.add("a", pem("ours"));
  ::setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_FALSE(added);
  EXPECT_EQ(bundle(), before);
  must(store.add("a", pem("ours")));
  EXPECT_THAT(bundle(), HasSubstr(pem("ours")));
}

}  // namespace
}  // namespace airlock::guest
