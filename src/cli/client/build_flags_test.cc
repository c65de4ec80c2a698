#include "cli/client/build_flags.h"

#include "base/test_support.h"
#include "cli/client/builds.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;

Recipe from_images(const Words& references) {
  Recipe recipe;
  for (const std::string& reference : references)
    recipe.stages.push_back({.source = ImageSource{.reference = reference}});
  return recipe;
}

TEST(BuildFlags, ALoginGoesOnlyToItsOwnRegistry) {
  Recipe recipe =
      from_images({"r.example/a", "debian", "r.example.net/a", "r.example:5000/a", "r.example/b"});
  must(lend_login(recipe, {"me", "secret"}, "r.example"));
  std::string lent;
  for (const recipe::Stage& stage : recipe.stages)
    lent += std::get<ImageSource>(stage.source).login ? 'y' : 'n';
  EXPECT_EQ(lent, "ynnny");
  EXPECT_THAT(lend_login(recipe, {"me", "secret"}, "other.example"), FailsWith(Code::kInvalid, "no image"));
}

TEST(BuildFlags, ADockerfileDoesNotChooseWhoGetsTheLogin) {
  EXPECT_THAT(describe_build({.context = ".", .login = {.user = "me", .password_on_input = true}}),
              FailsWith(Code::kInvalid, "--registry HOST"));
}

TEST(BuildFlags, OptionsThatWouldBeIgnoredAreRefused) {
  const auto refused = [](std::string_view words) { return FailsWith(Code::kInvalid, words); };
  EXPECT_THAT(describe_build({.tags = {"a"}}), refused("exactly one"));
  EXPECT_THAT(describe_build({.tags = {"a"}, .context = ".", .image = "b"}), refused("exactly one"));
  EXPECT_THAT(describe_build({.tags = {"a"}, .target = "c", .image = "b"}), refused("--target"));
  EXPECT_THAT(describe_build({.image = "b"}), refused("-t NAME"));
  EXPECT_THAT(describe_build({.tags = {"a:1", "b:1"}, .image = "b"}), refused("same NAME"));
  EXPECT_THAT(describe_build({.tags = {"a"}, .image = "b", .login = {.user = "me"}}), refused("go together"));
  EXPECT_THAT(describe_build({.tags = {"a"}, .image = "b", .start = "caf\xE9"}), refused("UTF-8"));
  EXPECT_THAT(describe_build({.context = ".", .file = "-", .policy = {.file = "-"}}),
              refused("standard input"));
  EXPECT_THAT(describe_build({.tags = {"a"}, .archive = "/dev/null"}), refused("not a regular file"));
}

TEST(BuildFlags, TagsPackagesAndCommandsAreReadAsPeopleTypeThem) {
  const Submission submission = must(describe_build({.tags = {"a:v1", "a", "a:v1"},
                                                     .packages = {"jq, curl,", "git\r\nvim"},
                                                     .start = R"(["/srv", "-p"])",
                                                     .ready = "[ -e /up ]"}));
  EXPECT_EQ(text_of(submission.fields.at("tags")), R"(["v1","latest"])");
  const Recipe& recipe = submission.plan.recipe;
  EXPECT_THAT(std::get<recipe::Packages>(recipe.stages.at(0).source).names,
              ElementsAre("jq", "curl", "git", "vim"));
  EXPECT_THAT(recipe.startup.start, ElementsAre("/srv", "-p"));
  EXPECT_THAT(recipe.startup.ready, ElementsAre("/bin/sh", "-c", "[ -e /up ]"));
}

TEST(BuildLog, AStepsOutputCannotSteerTheTerminal) {
  const json::value line = {{"level", "output"}, {"step", "line 2"}, {"text", "\x1b[2J\ra\tb"}};
  EXPECT_EQ(format_build_line(line), "[line 2] | \\x1b[2J\\x0da b\n");
}

}  // namespace
}  // namespace airlock::cli
