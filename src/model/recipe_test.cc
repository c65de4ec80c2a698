#include "model/recipe.h"

#include <rapidcheck.h>

#include "base/test_support.h"
#include "model/run_defaults.h"

namespace airlock {
namespace {

Result<> check(recipe::Source source, std::vector<recipe::Step> steps = {}) {
  return validate(Recipe{.stages = {{.source = std::move(source), .steps = std::move(steps)}}});
}

Result<> check_step(recipe::Action action) {
  return check(recipe::Scratch{}, {{.action = std::move(action)}});
}

TEST(Recipe, RefersOnlyToEarlierStages) {
  EXPECT_THAT(check(recipe::EarlierStage{0}), FailsWith(Code::kInvalid, "earlier stage"));
  EXPECT_THAT(check_step(recipe::Copy{.from = recipe::EarlierStage{0}, .sources = {"a"}, .destination = "b"}),
              FailsWith(Code::kInvalid, "stages[0].steps[0].stage"));
  EXPECT_TRUE(
      validate(Recipe{.stages = {{.source = recipe::Scratch{}}, {.source = recipe::EarlierStage{0}}}}));
}

TEST(Recipe, HasAtMostSoManySteps) {
  std::vector<recipe::Step> steps(recipe::kMostSteps, {.action = recipe::SetUser{"a"}});
  EXPECT_TRUE(check(recipe::Scratch{}, steps));
  steps.push_back(steps.back());
  EXPECT_THAT(check(recipe::Scratch{}, steps), FailsWith(Code::kInvalid, "at most 1000 steps"));
}

TEST(Recipe, TakesNoOptionOrRemovalForAPackage) {
  EXPECT_TRUE(check(recipe::Packages{{"g++", "libc6:amd64", "jq=1.7.1-6+deb13u1", "curl/trixie"}}));
  for (const char* const name : {"-oDebug=1", "bash-", "a b", "a;b", "./a.deb", ""}) {
    EXPECT_THAT(check(recipe::Packages{{name}}), FailsWith(Code::kInvalid, "no name of a Debian package"))
        << name;
  }
}

TEST(Recipe, HasNoNulWhichWouldEndAStoredValue) {
  const std::string text{"a\0b", 3};
  for (const recipe::Action& action :
       std::initializer_list<recipe::Action>{recipe::SetEnv{{{"A", text}}}, recipe::SetUser{text},
                                             recipe::SetDirectory{text}, recipe::Run{.argv = {text}}}) {
    EXPECT_THAT(check_step(action), FailsWith(Code::kInvalid, "NUL"));
  }
}

TEST(Recipe, HasNoProxy) {
  Recipe recipe{.stages = {{.source = recipe::Scratch{}}}};
  recipe.network_policy = must(egress::parse_document(
      R"({"egress":{"default_action":"allow","socks5_proxy":{"address":"192.0.2.1:1080"}}})"));
  EXPECT_THAT(validate(recipe), FailsWith(Code::kInvalid, "proxy"));
}

TEST(RunDefaults, ComeBackFromTheirText) {
  EXPECT_TRUE(rc::check([](std::string user, std::string value) {
    std::erase(user, '\0');
    std::erase(value, '\0');
    const RunDefaults defaults{.user = user, .env = {{"A", value}, {"B", ""}}};
    RC_ASSERT(parse_run_defaults(to_text(defaults)).value() == defaults);
  }));
  EXPECT_THAT(parse_run_defaults("root"), FailsWith(Code::kInvalid, "damaged"));
}

}  // namespace
}  // namespace airlock
