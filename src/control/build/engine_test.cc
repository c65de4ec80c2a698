// What the engine does before it needs an agent. The rest is tested end to end.
#include "control/templates/test_rig.h"
#include "model/variables.h"

namespace airlock::control {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Engine : BuildRig {
  Engine() {
    options.builds.run = run_build;
    options.admission.memory_overcommit = 1;
    node.machine.memory_mib = 2 * kDefaultResources.memory_mib;
  }

  static Recipe doing(std::vector<recipe::Action> actions) {
    Recipe recipe = steps({});
    for (recipe::Action& action : actions) recipe.stages[0].steps.push_back({.action = std::move(action)});
    return recipe;
  }

  static Recipe in_two_stages() {
    Recipe recipe = steps({"first"});
    recipe.stages.push_back({.source = recipe::EarlierStage{0}});
    return recipe;
  }

  std::string failure_of(Recipe recipe) {
    return ended(begin_build("web", std::move(recipe))).failure.value().message;
  }
};

constexpr const char* kReachedItsBuilder = "no agent answers";

TEST_F(Engine, ExpandsOnlySoManyWords) {
  recipe::SetEnv set{{4096, {"A", "$B"}}};
  EXPECT_THAT(failure_of(doing({set})), HasSubstr(kReachedItsBuilder));
  set.words.push_back(set.words.back());
  EXPECT_THAT(failure_of(doing({set})), HasSubstr("4096 words with variables"));
}

TEST_F(Engine, BoundsWhatACopyExpandsTo) {
  const auto copying = [&](size_t count, size_t bytes) {
    return failure_of(doing(
        {recipe::SetEnv{{{"A", std::string(bytes, 'a')}}},
         recipe::Copy{.from = recipe::FromUpload{"key"}, .sources = {count, "$A"}, .destination = "/"}}));
  };
  EXPECT_THAT(copying(128, 4096), HasSubstr(kReachedItsBuilder));
  EXPECT_THAT(copying(1, 4097), HasSubstr("more than 4096 bytes"));
  EXPECT_THAT(copying(129, 4096), HasSubstr("512 KiB in all"));
}

TEST_F(Engine, BoundsAStagesVariables) {
  const recipe::SetEnv first{{{"A", std::string(kLongestExpansion, 'a')}}};
  EXPECT_THAT(failure_of(doing({first, recipe::SetArgument{"B", "$A"}})),
              HasSubstr("step 2 (ARG B): a stage may have"));
}

TEST_F(Engine, WaitsForAllItsRoomAndLetsSandboxesPass) {
  const SandboxId first = create().sandbox;
  const Build build = begin_build("web", in_two_stages());
  EXPECT_THAT(sandboxes().fleet().builders, IsEmpty());
  const SandboxId second = create().sandbox;
  EXPECT_FALSE(now(build).finished());

  for (const SandboxId id : {first, second}) settled(must(run(sandboxes().remove(ours, id, {}))));
  EXPECT_THAT(ended(build).failure.value().message, HasSubstr(kReachedItsBuilder));
}

TEST_F(Engine, SaysThatTwoBuildersWouldNeverFit) {
  node.machine.memory_mib = kDefaultResources.memory_mib;
  restart();
  EXPECT_THAT(failure_of(in_two_stages()), HasSubstr("needs two builders"));
}

TEST_F(Engine, HoldsNoStepWhileItWaitsForRoom) {
  create();
  const Build waiting = begin_build("web", in_two_stages());
  EXPECT_THAT(ended(begin_build("other", steps({"first"}))).failure.value().message,
              HasSubstr(kReachedItsBuilder));
  EXPECT_FALSE(now(waiting).finished());
}

}  // namespace
}  // namespace airlock::control
