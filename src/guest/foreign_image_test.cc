#include "guest/foreign_image.h"

#include <sys/stat.h>

#include "base/test_support.h"
#include "guest/trust_store.h"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;

TEST(ForeignImage, WithNothingInItGetsATmpAndAResolver) {
  const TempDir top;
  furnish_image(top.path());
  EXPECT_EQ(fs::status(top / "tmp").permissions(), fs::perms::all | fs::perms::sticky_bit);
  EXPECT_EQ(must(read_file(top / "etc/resolv.conf")), "nameserver 198.18.0.1\n");
}

TEST(ForeignImage, LosesWhatWouldBlockOrMisleadTheAgentButNotWhatItLedTo) {
  const TempDir top;
  must(make_directories(top / "etc/hostname/deep"));
  must(replace_file(top / "program", "precious", 0755));
  fs::create_symlink("../program", top / "etc/hosts");
  fs::create_symlink("nowhere", top / "etc/resolv.conf");
  fs::create_symlink("/proc/version", top / "etc/environment");
  fs::create_symlink("ssl", top / "etc/ssl");
  ASSERT_EQ(::mkfifo((top / "etc/passwd").c_str(), 0644), 0);
  must(replace_file(top / "usr", "a file", 0644));

  furnish_image(top.path());
  EXPECT_THAT(must(list_directory(top / "etc")), ::testing::ElementsAre("resolv.conf", "ssl"));
  EXPECT_EQ(must(read_file(top / "program")), "precious");
  EXPECT_TRUE(TrustStore{top.path()}.add("a", "-----END CERTIFICATE-----\n"));
}

TEST(ForeignImage, KeepsTheLinksThatDistributionsHave) {
  const TempDir top;
  must(make_directories(top / "etc/pki"));
  must(make_directories(top / "etc/ssl"));
  must(replace_file(top / "etc/pki/roots.pem", "roots", 0644));
  fs::create_symlink("../pki", top / "etc/ssl/certs");
  fs::create_symlink("roots.pem", top / "etc/pki/ca-certificates.crt");
  furnish_image(top.path());
  EXPECT_EQ(must(read_file(top / Path{kTrustBundle}.relative_path())), "roots");
}

}  // namespace
}  // namespace airlock::guest
