#include "builder/copy.h"

#include <sys/xattr.h>

#include "builder/accounts.h"
#include "builder/changes.h"
#include "builder/disk.h"
#include "builder/test_archives.h"

namespace airlock::builder {
namespace {

using testing::ElementsAre;
using testing::EndsWith;

constexpr Owner kApp{.uid = 1000, .gid = 50};

class Files : public WithTree {
 protected:
  void SetUp() override {
    WithTree::SetUp();
    if (IsSkipped()) return;
    must(apply({file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:50::/srv/app:/bin/sh"),
                file("etc/group", "staff:x:50:\nother:x:1001:\n")}));
  }

  Result<> copy(std::vector<std::string> sources, std::string destination,
                CopyOrder order = {.owner = "root"}) {
    order.sources = std::move(sources);
    order.destination = std::move(destination);
    return copy_in(tree, order, input_from(context));
  }
  std::string text_of(std::string_view path) const { return must(read_file(tree.at(path))); }

  std::string context = tar_of(
      {file("a.txt", "a", 0600, {.uid = 9}), file("b.js", "b"), file("[id].js", "id"), directory("src", 0750),
       file("src/main.py", "main"), file("src/lib/x.py", "x"), soft_link("src/link", "../a.txt")},
      ARCHIVE_FILTER_GZIP);
};

TEST_F(Files, AFileGoesToAFileOrIntoADirectory) {
  must(copy({"a.txt"}, "/to/renamed"));
  must(copy({"./b.js"}, "/to"));
  must(copy({"/src/main.py"}, "/to/new/"));
  EXPECT_THAT(listing("to"), ElementsAre("b.js=b", "new/", "new/main.py=main", "renamed=a"));
  EXPECT_THAT(must(list_directory(tree.at(""))), ElementsAre("etc", "to"));
}

TEST_F(Files, ADirectorysContentsAreMerged) {
  must(apply({directory("to", 0711), file("to/main.py", "old"), file("to/lib/kept")}));
  must(copy({"src"}, "/to", {.owner = "app"}));
  EXPECT_THAT(listing("to"),
              ElementsAre("lib/", "lib/kept=", "lib/x.py=x", "link->../a.txt", "main.py=main"));
  EXPECT_EQ(describe("to").mode, S_IFDIR | 0711);
  EXPECT_EQ(describe("to").owner, Owner{});
}

TEST_F(Files, PatternsMatchNames) {
  const auto copied = [&](const std::string& pattern) {
    must(remove_tree(tree.at("to")));
    must(copy({pattern}, "/to/"));
    return listing("to");
  };
  EXPECT_THAT(copied("*.js"), ElementsAre("[id].js=id", "b.js=b"));
  EXPECT_THAT(copied("[id].js"), ElementsAre("[id].js=id"));
  EXPECT_THAT(copied("[ab].{txt,js}"), ElementsAre("a.txt=a", "b.js=b"));
  EXPECT_THAT(copied("s?c/*.py"), ElementsAre("main.py=main"));
  EXPECT_THAT(copied("**/*.py"), ElementsAre("main.py=main", "x.py=x"));
  EXPECT_EQ(copied("src/**"), copied("src"));
  EXPECT_EQ(copied("**/*"), copied("*"));
  EXPECT_THAT(copied("{src/main.py,{a,b}.{txt,js}}"), ElementsAre("a.txt=a", "b.js=b", "main.py=main"));
  EXPECT_THAT(copied("!(b).js"), ElementsAre("[id].js=id"));
}

TEST_F(Files, BracesAreThemselvesWhereAFileHasThemAndTheirAlternativesAreBounded) {
  context = tar_of({file("{a,b}"), file("a"), file("{{name}}/c"), file("aaaaaaaaaa")});
  must(copy({"{a,b}", "{{name}}/{c,d}"}, "/to/"));
  EXPECT_THAT(listing("to"), ElementsAre("c=", "{a,b}="));

  std::string source;
  for (int count = 0; count < 10; ++count) source += "{a,b}";
  EXPECT_TRUE(copy({source}, "/to/"));
  EXPECT_THAT(copy({source + "{,}"}, "/to/"), FailsWith(Code::kTooLarge, "more than 1024 alternatives"));
  EXPECT_TRUE(copy({"{a,a.{1,2,3},b.{1,2,3},c.{1,2,3},d.{1,2,3},e.{1,2,3}}"}, "/to/"));
}

TEST_F(Files, ParenthesesAfterAWildcardAreThemselves) {
  context = tar_of({file("a (copy).txt"), file(".env")});
  must(copy({"*(copy)*"}, "/to/"));
  EXPECT_THAT(listing("to"), ElementsAre("a (copy).txt="));
  EXPECT_THAT(copy({"*(other)*"}, "/to/"), FailsWith(Code::kNotFound, "nothing matches"));
}

TEST_F(Files, ASourceThatMatchesNothingIsNamedAndNothingIsCopied) {
  EXPECT_THAT(copy({"a.txt", "*.go"}, "/to/"), FailsWith(Code::kNotFound, "nothing matches the source *.go"));
  EXPECT_THAT(must(list_directory(tree.at(""))), ElementsAre("etc"));
}

TEST_F(Files, TheLaterSourceWins) {
  context = tar_of({file("a/f", "a"), file("b/f", "b")});
  must(copy({"b", "a"}, "/to"));
  EXPECT_THAT(listing("to"), ElementsAre("f=a"));
}

TEST_F(Files, ASourceThatComesTwiceGivesTwoFiles) {
  must(copy({"src", "src/lib/x.py"}, "/to"));
  EXPECT_EQ(text_of("to/x.py"), "x");
  EXPECT_FALSE(describe("to/x.py").shared_inode);
}

TEST_F(Files, LinksAreFollowedInASourceAndInTheDestination) {
  must(apply({directory("usr/lib"), soft_link("lib", "/usr/lib")}));
  must(copy({"src/link"}, "/lib"));
  must(copy({"src"}, "/"));
  EXPECT_THAT(listing("usr/lib"), ElementsAre("link=a", "x.py=x"));
}

TEST_F(Files, AFileAndADirectoryDoNotReplaceEachOther) {
  must(apply({directory("one/main.py"), file("two/lib")}));
  EXPECT_THAT(copy({"src"}, "/one"), FailsWith(Code::kInvalid, "/one/main.py is a directory"));
  EXPECT_THAT(copy({"src"}, "/two"), FailsWith(Code::kInvalid, "/two/lib is not a directory"));
}

TEST_F(Files, TheOwnerGetsTheFilesAndTheParentsThatAreMade) {
  must(copy({"a.txt"}, "~/deep/", {.user = "app", .owner = "app"}));
  EXPECT_EQ(describe("srv/app/deep").owner, kApp);
  EXPECT_EQ(describe("srv/app/deep/a.txt").owner, kApp);
  EXPECT_EQ(describe("srv/app/deep/a.txt").mode, S_IFREG | 0600);

  must(copy({"src"}, "/to", {.owner = "7:other", .mode = 04711}));
  EXPECT_EQ(describe("to/lib/x.py").owner, (Owner{.uid = 7, .gid = 1001}));
  EXPECT_EQ(describe("to/lib/x.py").mode, S_IFREG | 04711);

  must(copy({"a.txt"}, "/kept", {}));
  EXPECT_EQ(describe("kept").owner.uid, 9U);
}

TEST_F(Files, AnUnknownOwnerIsNamed) {
  EXPECT_EQ(must(find_owner(tree, "5")), (Owner{.uid = 5, .gid = 5}));
  EXPECT_THAT(copy({"a.txt"}, "/", {.owner = "nobody"}), FailsWith(Code::kInvalid, "no user nobody"));
  EXPECT_THAT(copy({"a.txt"}, "/", {.owner = "app:none"}), FailsWith(Code::kInvalid, "no group none"));
  EXPECT_FALSE(find_owner(tree, "4294967295"));
}

TEST_F(Files, AddUnpacksWhatIsAnArchiveByItsContent) {
  const std::string inner = tar_of({file("../in/f", "f", 0644, kApp)}, ARCHIVE_FILTER_XZ);
  context = tar_of({file("blob", inner), file("text.tar", "text"), file("empty.tar")});
  must(copy({"*"}, "/added", {.owner = "root", .unpacks_archives = true}));
  EXPECT_THAT(listing("added"), ElementsAre("empty.tar=", "in/", "in/f=f", "text.tar=text"));
  EXPECT_EQ(describe("added/in/f").owner, kApp);
  must(copy({"blob"}, "/copied"));
  EXPECT_EQ(text_of("copied"), inner);
}

TEST_F(Files, WhatIsCopiedOutIsCopiedInByTheSameSources) {
  const Tree stage =
      new_tree("stage", {file("usr/bin/t\xC3\xB6ol", "t"), soft_link("bin", "/usr/bin"),
                         file("opt/v1/a", "a"), hard_link("opt/v1/b", "opt/v1/a"),
                         soft_link("opt/v1/c", "/nowhere"), soft_link("opt/current", "v1"), file("private")});
  const std::vector<std::string> sources{"/bin/t*", "opt/current"};
  context = output_of(std::bind_front(copy_out, stage, sources));
  must(copy(sources, "/to"));
  EXPECT_THAT(listing("to"), ElementsAre("a=a", "b=a", "c->/nowhere", "t\xC3\xB6ol=t"));
  EXPECT_TRUE(describe("to/a").shared_inode);
  EXPECT_FALSE(context.contains("private"));
}

TEST_F(Files, AWholeStageComesWithoutTheKernelsFilesOrItsHoles) {
  const Tree stage = new_tree(
      "stage", {file("proc/1"), file("dev/null"), file("run/kept"), file("hollow"), file("sparse", "begin")});
  for (const char* const name : {"hollow", "sparse"}) std::filesystem::resize_file(stage.at(name), 8 * kMiB);
  context = output_of(std::bind_front(copy_out, stage, std::vector<std::string>{"/"}));
  EXPECT_LT(context.size(), kMiB);
  must(copy({"/"}, "/to"));
  EXPECT_THAT(must(list_directory(tree.at("to"))), ElementsAre("hollow", "run", "sparse"));
  must(remove_tree(tree.at("to/run")));
  EXPECT_TRUE(listing("to") == (std::vector{"hollow=" + must(read_file(stage.at("hollow"))),
                                            "sparse=" + must(read_file(stage.at("sparse")))}));
}

TEST_F(Files, ChangesCarryDeletionsReplacedAndRenamedDirectoriesAndData) {
  const Tree target = new_tree("target", {file("deleted"), file("kept", "k"), file("old/a", "a"),
                                          file("replaced/x"), file("data/stale"), file("mixed/lower")});
  const Tree merged =
      new_tree("merged", {file("kept", "k"), file("new/a", "a"), file("replaced/y"), file("data/d", "d"),
                          file("mixed/lower"), file("mixed/.wh.upper", "u")});
  const Tree upper = new_tree(
      "upper", {directory("new"), file("replaced/y"), file("mixed/.wh.upper", "u"), directory("dev")});
  for (const char* const name : {"deleted", "old"}) ASSERT_EQ(::mknod(upper.at(name).c_str(), S_IFCHR, 0), 0);
  ASSERT_EQ(::setxattr(upper.at("new").c_str(), "trusted.overlay.redirect", "old", 3, 0), 0);
  ASSERT_EQ(::setxattr(upper.at("replaced").c_str(), "trusted.overlay.opaque", "y", 1, 0), 0);

  must(import_changes(target, input_from(output_of(std::bind_front(export_changes, merged, upper)))));
  EXPECT_EQ(listing_of(target), listing_of(merged));
}

TEST_F(Files, ADirectoryIsMadeForItsUser) {
  EXPECT_EQ(must(make_directory_for(tree, "~/a/../b/", "app")), "/srv/app/b");
  EXPECT_EQ(describe("srv/app/b").owner, kApp);
  EXPECT_EQ(must(make_directory_for(tree, "/etc", "app")), "/etc");
  EXPECT_EQ(describe("etc").owner, Owner{});
  EXPECT_THAT(make_directory_for(tree, "/etc/passwd", "app"), FailsWith(Code::kInvalid, "not a directory"));
}

TEST_F(Files, AnAccountGetsFreeIdsAShellThatExistsAHomeAndSudo) {
  must(apply({file("etc/shadow", "", 0640), file("etc/skel/.profile", "p"), file("bin/sh"),
              soft_link("bin/bash", "none")}));
  must(add_account(tree, "new.one"));
  must(add_account(tree, "new.one"));
  EXPECT_THAT(text_of("etc/passwd"),
              EndsWith("/srv/app:/bin/sh\nnew.one:x:1001:1002::/home/new.one:/bin/sh\n"));
  EXPECT_THAT(text_of("etc/group"), EndsWith("\nnew.one:x:1002:\n"));
  EXPECT_EQ(text_of("etc/shadow"), "new.one:*:::::::\n");
  EXPECT_EQ(text_of("etc/sudoers.d/new_one"), "new.one ALL=(ALL:ALL) NOPASSWD: ALL\n");
  EXPECT_EQ(describe("etc/sudoers.d/new_one").mode, S_IFREG | 0440);
  EXPECT_EQ(describe("home").owner, Owner{});
  EXPECT_EQ(describe("home/new.one/.profile").owner, (Owner{.uid = 1001, .gid = 1002}));
}

TEST_F(Files, AnAccountCanBeAddedToAnImageWithNothing) {
  const Tree empty = new_tree("empty");
  must(add_account(empty, "user"));
  EXPECT_EQ(must(find_owner(empty, "user")), (Owner{.uid = 1000, .gid = 1000}));
  EXPECT_EQ(must(empty.describe("home/user")).owner.uid, 1000U);
}

TEST_F(Files, AnAccountsNameCannotBeALineOrAPath) {
  for (const char* const name : {"a\nb", "../a", "a ALL", "-a", ""}) {
    EXPECT_THAT(add_account(tree, name), FailsWith(Code::kInvalid, "an account's name")) << name;
  }
}

TEST_F(Files, AnAdoptedImageHasNothingOfTheBuildersOverIt) {
  const Tree top = new_tree("disk", {file("upper/etc/hosts"), file("draft/a")});
  must(Disk{top.at("")}.adopt_draft());
  EXPECT_THAT(listing_of(top), ElementsAre("image/", "image/a="));
}

TEST_F(Files, DefaultsNeedAUserThatExistsOrIsANumber) {
  const Disk disk{folder.path()};
  EXPECT_THAT(disk.write_defaults(tree, {.user = "ghost"}), FailsWith(Code::kInvalid, "no user ghost"));
  EXPECT_TRUE(disk.write_defaults(tree, {.user = "4242:4242"}));
  must(disk.write_defaults(tree, {.user = "app"}));
  EXPECT_EQ(must(parse_run_defaults(must(read_file(folder / "defaults")))).user, "app");
}

}  // namespace
}  // namespace airlock::builder
