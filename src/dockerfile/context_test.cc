#include "dockerfile/context.h"

#include <rapidcheck.h>

#include "base/crypto.h"
#include "dockerfile/test_support.h"

namespace airlock::dockerfile {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

bool excludes(std::string_view file, std::string_view path) {
  return must(Ignore::parse(file)).judge(path).excludes();
}

TEST(Ignore, MatchesFromTheRootAndTakesWhatIsBeneath) {
  EXPECT_TRUE(excludes("*/temp*", "dir/temporary.txt"));
  EXPECT_TRUE(excludes("*/temp*", "dir/temp/deep/file"));
  EXPECT_FALSE(excludes("*/temp*", "temp"));
  EXPECT_FALSE(excludes("*/temp*", "a/b/temp"));
  EXPECT_FALSE(excludes("temp?", "temp"));
  EXPECT_FALSE(excludes("*.md", "docs/a.md"));
}

TEST(Ignore, TwoStarsAreAnyNumberOfDirectories) {
  for (const char* pattern : {"**/*.go", "**.go", "**/**/a.go", "**"}) {
    for (const char* path : {"a.go", "b/c/a.go"})
      EXPECT_TRUE(excludes(pattern, path)) << pattern << ' ' << path;
  }
  EXPECT_FALSE(excludes("**/a.go", "ba.go"));
  EXPECT_TRUE(excludes("a/**/z", "a/z"));
  EXPECT_TRUE(excludes("a/**", "a/b/c"));
  EXPECT_FALSE(excludes("a/**", "a"));
}

TEST(Ignore, TheLastRuleThatMatchesDecides) {
  EXPECT_TRUE(excludes("*.md\n!README*.md\nREADME-secret.md", "README-secret.md"));
  EXPECT_FALSE(excludes("*.md\nREADME-secret.md\n!README*.md", "README-secret.md"));
  EXPECT_FALSE(excludes("a\n! a/b", "a/b/c"));
  EXPECT_TRUE(excludes("!a/b\na", "a/b"));
  EXPECT_FALSE(excludes("**/key\n!a", "a/key"));
}

TEST(Ignore, ReadsTheSameHoweverItIsSaved) {
  EXPECT_TRUE(rc::check([] {
    const auto one_of = [](const Lines& choices) { return *rc::gen::elementOf(choices); };
    std::string file = one_of({"", "\xEF\xBB\xBF"});
    for (const std::string_view rule : {"a", "!a/b"}) {
      const bool keeps = rule.starts_with('!');
      file += one_of({"", " \t"}) + (keeps ? "!" : "") + one_of({"", "/", "./", "//", "x/../", "/../"});
      file.append(rule.substr(keeps ? 1 : 0)) += one_of({"", "/", "/.", "  "});
      file += one_of({"\n", "\r\n", "\r\n\r\n#[\r\n"});
    }
    RC_ASSERT(excludes(file, "a/c") && !excludes(file, "a/b") && !excludes(file, "c"));
  }));
}

TEST(Ignore, NamesTheLineOfABadPattern) {
  EXPECT_THAT(Ignore::parse("a\n[a"), FailsWith(Code::kInvalid, "line 2: [a: a [ is not closed"));
  EXPECT_THAT(Ignore::parse("\n!"), FailsWith(Code::kInvalid, "line 2: a pattern must follow"));
  EXPECT_THAT(Ignore::parse(std::string{"a\0", 2}), FailsWith(Code::kInvalid, "line 1: this is not text"));

  std::string file(kLongestPattern, 'a');
  EXPECT_THAT(Ignore::parse(file + 'a'), FailsWith(Code::kTooLarge, "line 1: the pattern"));
  for (size_t count = 1; count < kMostRules; ++count) file += "\na";
  EXPECT_TRUE(Ignore::parse(file));
  EXPECT_THAT(Ignore::parse(file + "\na"), FailsWith(Code::kTooLarge, "patterns"));
}

class Copying : public ::testing::Test {
 protected:
  Copying() {
    for (const char* name : {"a.txt", "b.txt", "src/main.c", "src/lib/key.pem", "../outside"})
      write(name, "x");
  }

  void write(const Path& name, std::string_view content, mode_t mode = 0644) const {
    must(make_directories((root / name).parent_path()));
    must(replace_file(root / name, content, mode));
  }

  Result<Plan> plan(const std::string& text) const {
    return make_plan({.text = "FROM scratch\n" + text, .file = folder / "app.Dockerfile", .context = root});
  }

  Upload upload(const std::string& sources) const {
    return must(plan("COPY " + sources + " /to/")).uploads.at(0);
  }
  Lines taken(const std::string& sources) const { return listing_of(upload(sources)); }

  TempDir folder;
  Path root = folder / "context";
};

TEST_F(Copying, TakesOnlyWhatItsSourcesMatch) {
  EXPECT_THAT(taken("*.txt"), ElementsAre("a.txt=x", "b.txt=x"));
  EXPECT_THAT(taken("./src/lib/ /a.txt"), ElementsAre("a.txt=x", "src/lib/", "src/lib/key.pem=x"));
  EXPECT_THAT(taken("*/[^a]???.c"), ElementsAre("src/main.c=x"));
  EXPECT_THAT(taken("."),
              ElementsAre("a.txt=x", "b.txt=x", "src/", "src/lib/", "src/lib/key.pem=x", "src/main.c=x"));
}

TEST_F(Copying, TellsTheServerItsSourcesCleanAndExpanded) {
  write("$x y", "");
  const Lines lines =
      describe(must(plan("ARG D=src\nADD /$D/./lib/ none* '$x y' $TO\nADD --unpack=false ./ .")));
  EXPECT_THAT(lines, ElementsAre("scratch", "arg D=src", "add src/lib|\\$x y of upload to ${TO} for 0:0",
                                 "copy . of upload to . for 0:0"));
}

TEST_F(Copying, SaysWhetherASourceIsOutsideMissingOrExcluded) {
  write(".dockerignore", "# keys\n**/*.pem\n");
  EXPECT_THAT(plan("COPY src/../../outside /"),
              FailsWith(Code::kInvalid, "line 2: src/../../outside is outside"));
  EXPECT_THAT(plan("COPY a.txt src/no /"),
              FailsWith(Code::kNotFound, "line 2: src/no is not in the context"));
  EXPECT_THAT(plan("COPY a.txt/b /"), FailsWith(Code::kNotFound, "a.txt is not a directory"));
  EXPECT_THAT(plan("COPY src/lib/key.pem /"), FailsWith(Code::kNotFound, "key.pem is excluded by line 2 of"));

  const Plan nothing = must(plan("COPY src/lib/* none* /"));
  EXPECT_THAT(describe(nothing), ElementsAre("scratch"));
  EXPECT_THAT(nothing.warnings, ElementsAre(HasSubstr("line 2: nothing is copied")));
}

TEST_F(Copying, KeepsAnExcludedDirectoryOnlyForItsExceptions) {
  write(".dockerignore", "*\n!src/lib/*.pem\n");
  EXPECT_THAT(taken("."), ElementsAre("src/", "src/lib/", "src/lib/key.pem=x"));
  write(".dockerignore", "*\n!src/lib/*.h\n");
  EXPECT_THAT(taken("."), ElementsAre());
  EXPECT_THAT(plan("COPY src /"), FailsWith(Code::kNotFound, "src is excluded by line 1"));
}

TEST_F(Copying, PrefersTheDockerfilesOwnIgnoreFile) {
  write(".dockerignore", "a.txt");
  write("../app.Dockerfile.dockerignore", "b.txt");
  EXPECT_THAT(taken("*.txt"), ElementsAre("a.txt=x"));
  write("../app.Dockerfile.dockerignore", "[");
  EXPECT_THAT(plan("COPY . /"), FailsWith(Code::kInvalid, "app.Dockerfile.dockerignore: line 1: "));
}

TEST_F(Copying, StoresLinksAsLinksAndFollowsANamedOneOnlyWithinTheContext) {
  write(".dockerignore", "b.txt");
  fs::create_symlink("../../../outside", root / "src/lib/out");
  fs::create_symlink("src/lib", root / "lib");
  fs::create_symlink("b.txt", root / "hidden");
  fs::create_symlink(folder.path(), root / "up");

  EXPECT_THAT(taken("lib"), ElementsAre("lib/", "lib/key.pem=x", "lib/out -> ../../../outside"));
  EXPECT_THAT(taken("lib/key.pem"), ElementsAre("lib/key.pem=x"));
  for (const std::string source : {"lib/out", "lib/*", "up/outside"}) {
    EXPECT_THAT(plan("COPY " + source + " /"),
                FailsWith(Code::kInvalid, "a link that leads out of the context"));
  }
  EXPECT_THAT(plan("COPY hidden /"), FailsWith(Code::kNotFound, "b.txt is excluded"));
}

TEST_F(Copying, LeavesOutAPipeAndSaysSo) {
  ASSERT_EQ(::mkfifo((root / "src/lib/pipe").c_str(), 0600), 0);
  EXPECT_THAT(taken("src/lib"), ElementsAre("src/lib/", "src/lib/key.pem=x"));
  EXPECT_THAT(must(plan("COPY . /")).warnings, ElementsAre(HasSubstr("such as src/lib/pipe")));
}

TEST_F(Copying, KeepsLongAndForeignNames) {
  const std::string name = std::string(200, 'n') + "é\xE9";
  write("d" / Path{name}, "x");
  fs::create_symlink(name, root / "d/z");
  EXPECT_THAT(taken("d"), ElementsAre("d/", "d/" + name + "=x", "d/z -> " + name));
}

TEST_F(Copying, HasAKeyOfNamesModesAndContentsAlone) {
  const std::string key = upload("src").key;
  write("a.txt", "other");
  write("src/main.c", "x");
  fs::last_write_time(root / "src/main.c", fs::file_time_type::clock::now() - 1h);
  EXPECT_EQ(upload("src").key, key);

  write("src/main.c", "y");
  EXPECT_NE(upload("src").key, key);
  write("src/main.c", "x", 0755);
  EXPECT_NE(upload("src").key, key);
  write("src/main.c", "x");
  fs::rename(root / "src/main.c", root / "src/main.h");
  EXPECT_NE(upload("src").key, key);
}

TEST_F(Copying, GivesOneUploadForTheSameFilesAndStreamsItInPieces) {
  write("big", random_bytes(3 * kMiB + 1));
  const Plan twice = must(plan("COPY big /a\nCOPY b?g /b"));
  ASSERT_EQ(twice.uploads.size(), 1);
  const Upload& big = twice.uploads[0];
  const std::string bytes = bytes_of(big);
  EXPECT_EQ(big.key, "sha256:" + sha256(bytes));
  EXPECT_EQ(big.size, bytes.size());
  EXPECT_EQ(big.label, "line 2");
  EXPECT_LT(must(big.open()()).size(), kMiB);
}

TEST_F(Copying, NamesAFileThatChangesBeforeItIsSent) {
  const Upload planned = upload("a.txt");
  for (const char* content : {"", "y", "longer"}) {
    write("a.txt", content);
    fs::last_write_time(root / "a.txt", fs::file_time_type::clock::now() - 1h);
    EXPECT_THAT(planned.open()(), FailsWith(Code::kConflict, "a.txt changed"));
  }
}

TEST_F(Copying, HasALimitOnEntries) {
  Context::Selection selection;
  EXPECT_TRUE(Context(root, "", 6).select(".", selection));
  EXPECT_THAT(Context(root, "", 5).select(".", selection = {}),
              FailsWith(Code::kTooLarge, "more than 5 entries"));
}

}  // namespace
}  // namespace airlock::dockerfile
