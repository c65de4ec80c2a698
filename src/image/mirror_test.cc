#include "image/mirror.h"

#include "base/test_support.h"
#include "image/tools.h"

namespace airlock::image {
namespace {

using testing::HasSubstr;
using testing::Not;

// The real apt, with settings of the test's own. It fetches nothing.
class HostApt : public testing::Test {
 protected:
  HostApt() {
    must(make_directory(dir_ / "parts", 0755));
    must(make_directory(dir_ / "lists", 0755));
    configure("");
    ::setenv("APT_CONFIG", (dir_ / "apt.conf").c_str(), 1);
  }
  void TearDown() override { ::unsetenv("APT_CONFIG"); }

  void configure(std::string_view more) {
    write("apt.conf", fmt::format(R"(Dir::Etc "{0}"; Dir::Etc::SourceParts "parts"; Dir::Cache "{0}";
                                     Dir::State::lists "{0}/lists"; Dir::State::status "/dev/null"; {1})",
                                  dir_.path().native(), more));
  }
  void write(const Path& name, std::string_view content) { must(replace_file(dir_ / name, content, 0644)); }

  TempDir dir_;
};

TEST_F(HostApt, OneLineSourcesGiveDebianAndNotADiscOrAVendor) {
  write("sources.list", R"(
deb cdrom:[Debian GNU/Linux 12.5.0 _Bookworm_ - Official amd64]/ bookworm-updates main
deb https://vendor.example/debian bookworm main
# deb http://old.example/debian bookworm-updates main
deb [ arch=amd64 ]  http://me:secret@mirror.example/debian/	bookworm main contrib # near
deb http://me:secret@mirror.example/debian/ bookworm-updates main
deb http://security.example/debian-security bookworm-security main
)");
  const Mirror mirror = must(find_mirror(std::nullopt));
  EXPECT_EQ(mirror.main, "http://me:secret@mirror.example/debian");
  EXPECT_EQ(mirror.security, "http://security.example/debian-security");
}

TEST_F(HostApt, Deb822SourcesMayBeDisabledOrNameAListOfMirrors) {
  write("parts/debian.sources", R"(Types: deb
Enabled: no
URIs: http://old.example/debian
Suites: bookworm bookworm-updates
Components: main

Types: deb deb-src
# As on cloud images.
URIs: mirror+file:///etc/apt/mirrors/debian.list
Suites: bookworm
 bookworm-updates
Components: main
)");
  EXPECT_EQ(must(find_mirror(std::nullopt)).main, "mirror+file:/etc/apt/mirrors/debian.list");
}

TEST_F(HostApt, UbuntuIsNotADebianMirror) {
  write("sources.list",
        "deb http://ubuntu.example/ubuntu noble-updates main\n"
        "deb http://ubuntu.example/ubuntu noble-security main\n");
  const Mirror mirror = must(find_mirror(std::nullopt));
  EXPECT_EQ(mirror.main, "");
  EXPECT_EQ(mirror.security, "");
}

TEST_F(HostApt, TheOperatorsChoiceWins) {
  write("sources.list", "deb http://host.example/debian-security bookworm-security main\n");
  EXPECT_EQ(must(find_mirror("file:/srv/debian/")).main, "copy:/srv/debian");
  EXPECT_EQ(must(find_mirror("http://a.example/d")).security, "http://host.example/debian-security");
  EXPECT_EQ(must(find_mirror("http://a.example/d,http://b.example/s")).security, "http://b.example/s");
}

TEST_F(HostApt, AChoiceThatIsNotJustAUrlIsRefused) {
  for (const char* bad :
       {"", "a.example", "[trusted=yes] http://a.example", "http://a.example\ndeb x:/y", "a:/1,a:/2,a:/3"}) {
    EXPECT_THAT(find_mirror(bad), FailsWith(Code::kInvalid, "--mirror")) << bad;
  }
}

TEST_F(HostApt, ProxiesAreFollowedButSignaturesAreAlwaysChecked) {
  configure(R"(Acquire { HTTP { Proxy "http://proxy.example:3142"; }; AllowInsecureRepositories "true"; };
               APT::Get::AllowUnauthenticated "true";)");
  const std::string settings = must(find_mirror(std::nullopt)).apt_config;
  EXPECT_THAT(settings, HasSubstr("Acquire::HTTP::Proxy \"http://proxy.example:3142\";\n"));
  EXPECT_THAT(settings, Not(HasSubstr("Allow")));
}

TEST(Mirror, ThePublisherDecidesOnceAptKnowsIt) {
  const Mirror mirror = pick_debian_sources(
      "http://fork.example/debian bookworm-security Some Fork/Some Fork\n"
      "http://backports.example/debian bookworm-backports Debian Backports/Debian Backports\n"
      "http://mirror.example/debian/ bookworm Debian/Debian\n"
      "http://fork.example/debian bookworm-security $(ORIGIN)/$(LABEL)\n");
  EXPECT_EQ(mirror.main, "http://mirror.example/debian");
  EXPECT_EQ(mirror.security, "");
}

TEST(ToolOutput, IsShownWithoutPasswordsOrControlCharacters) {
  EXPECT_EQ(last_lines("E: http://me:p@ss@a.example/x and https://u:p@b.example\x1b[2J\n"),
            "\n  E: http://a.example/x and https://b.example\\x1b[2J");
}

}  // namespace
}  // namespace airlock::image
