#include "cli/client/local_tree.h"

#include <sys/stat.h>

#include "base/test_support.h"

namespace airlock::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

struct LocalTree : ::testing::Test {
  LocalTree() { must(replace_file(outside / "precious", "old", 0600)); }
  ~LocalTree() override { ::umask(usual_umask); }

  static Result<> put(const LocalDirectory& directory, const std::string& name, mode_t mode = 0644) {
    TRY(auto draft, directory.draft(name));
    TRY(draft.write("new"));
    return draft.commit(mode);
  }

  mode_t usual_umask = ::umask(022);
  TempDir outside;
  TempDir inside;
  LocalDirectory top = must(LocalDirectory::open(inside.path()));
};

TEST_F(LocalTree, RefusesEveryNameThatIsNotOneEntry) {
  const std::string climb = ".." / outside.path().filename() / "precious";
  for (const std::string& name : {std::string{}, std::string{"."}, std::string{".."}, climb,
                                  (outside / "precious").native(), std::string{"..\0x", 4}}) {
    EXPECT_THAT(put(top, name), FailsWith(Code::kInvalid, "impossible name"));
    EXPECT_THAT(top.link(name, "x"), FailsWith(Code::kInvalid, "impossible name"));
    EXPECT_FALSE(top.enter(name));
  }
  EXPECT_EQ(must(read_file(outside / "precious")), "old");
}

TEST_F(LocalTree, NeverWritesThroughALink) {
  must(top.link("file", outside / "precious"));
  must(top.link("folder", outside.path()));
  must(put(top, "file"));
  EXPECT_FALSE(top.enter("folder"));
  EXPECT_EQ(must(read_file(inside / "file")), "new");
  EXPECT_EQ(must(read_file(outside / "precious")), "old");
}

TEST_F(LocalTree, KeepsModesButGrantsNoPrivilegeAndLeavesOldDirectoriesAlone) {
  must(put(top, "program", 06751));
  must(must(top.enter("folder")).finish(02750));
  must(must(top.enter("folder")).finish(0777));
  EXPECT_EQ(fs::status(inside / "program").permissions(), fs::perms{0751});
  EXPECT_EQ(fs::status(inside / "folder").permissions(), fs::perms{0750});
}

TEST_F(LocalTree, GrantsNothingThatTheUmaskForbids) {
  ::umask(027);
  must(put(top, "file", 0666));
  must(must(top.enter("folder")).finish(0777));
  EXPECT_EQ(fs::status(inside / "file").permissions(), fs::perms{0640});
  EXPECT_EQ(fs::status(inside / "folder").permissions(), fs::perms{0750});
}

TEST_F(LocalTree, LeavesTheOldFileAndNothingElseWhenADraftIsDropped) {
  must(replace_file(inside / "file", "old", 0600));
  must(must(top.draft("file")).write("half"));
  EXPECT_EQ(must(read_file(inside / "file")), "old");
  EXPECT_THAT(must(list_directory(inside.path())), ElementsAre("file"));
}

}  // namespace
}  // namespace airlock::cli
