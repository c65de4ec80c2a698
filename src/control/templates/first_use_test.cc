#include "control/templates/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct Images : BuildRig {
  Task<Result<Operation>> using_image(ImageSource source) {
    return sandboxes().create(ours, {.image = std::move(source)}, {});
  }
  std::string digest_from(ImageSource source) {
    return get(must(run(using_image(std::move(source)))).sandbox).template_digest;
  }
};

TEST_F(Images, ACreateHasExactlyOneOrigin) {
  const auto refusal = [&](SandboxSpec spec) { return run(sandboxes().create(ours, std::move(spec), {})); };
  EXPECT_THAT(refusal({.template_ref = "base", .image = image("a")}),
              FailsWith(Code::kInvalid, "image cannot go with template"));
  EXPECT_THAT(refusal({.image = image("a"), .snapshot = SnapshotId::random()}),
              FailsWith(Code::kInvalid, "image cannot go with snapshot"));
  EXPECT_THAT(refusal({.image = image("No Such")}), FailsWith(Code::kInvalid, "image"));
  EXPECT_THAT(refusal({}), FailsWith(Code::kInvalid, "template"));
  EXPECT_TRUE(engine.orders.empty());
}

TEST_F(Images, E2bsDefaultIsBase) {
  EXPECT_EQ(get(create_from(image("e2bdev/base")).sandbox).template_ref, "base");
  EXPECT_EQ(must(run(builds().submit_image(ours, image("e2bdev/base"), true))).release, digest_of("base"));
  EXPECT_TRUE(engine.orders.empty());
}

// So the database alone does not tell whether a password is right.
TEST_F(Images, OneThatIsBuiltIsFoundOnlyWithTheMasterKey) {
  const ImageSource source{"private/app", RegistryLogin{"someone", "a password"}};
  remove(create_from(source).sandbox);
  restart();
  remove(create_from(source).sandbox);
  EXPECT_EQ(engine.orders.size(), 1U);
  options.master_key = std::string(32, 'x');
  restart();
  create_from(source);
  EXPECT_EQ(engine.orders.size(), 2U);
}

TEST_F(Images, FirstUsesShareOneBuildWhichOutlastsItsFirstCallerAndTheWaitForRoom) {
  node.machine.memory_mib = 512;  // Room for one.
  restart();
  const SandboxId other = create().sandbox;
  engine.gates["python"].shut();
  begin(using_image(image("python")));
  run(calls.cancel_and_join());
  const auto second = begin(using_image(image("docker.io/library/python:latest")));
  const Build shared = must(run(builds().submit_image(ours, image("python"), false)));
  advance(10min);
  engine.gates["python"].open();
  ended(shared);
  remove(other);
  const Sandbox sandbox = get(must(second->value()).sandbox);
  EXPECT_EQ(sandbox.template_ref, "docker.io/library/python:latest");
  EXPECT_EQ(sandbox.template_digest, now(shared).release);
  restart();
  EXPECT_EQ(must(run(builds().submit_image(ours, image("python"), false))).id, shared.id);
  EXPECT_EQ(engine.orders.size(), 1U);
  EXPECT_EQ(rows_in("templates"), 0);
}

TEST_F(Images, AnotherLoginOrTenantGetsNothingOfItAndAFailureIsNotRemembered) {
  digest_from({"private/app", RegistryLogin{"me", "right"}});
  for (size_t builds_so_far = 2; builds_so_far <= 3; ++builds_so_far) {
    const auto refused = run(using_image({"private/app", RegistryLogin{"me", "wrong"}}));
    ASSERT_THAT(refused, FailsWith(Code::kInvalid, "wrong password"));
    const BuildId id = must(BuildId::parse(detail(refused.error(), "build")));
    EXPECT_EQ(must(run(builds().get(ours, id))).state, BuildState::kFailed);
    EXPECT_EQ(engine.orders.size(), builds_so_far);
  }
  digest_from(image("private/app"));
  ended(must(run(builds().submit_image(theirs, image("private/app"), false))));
  EXPECT_EQ(engine.orders.size(), 5U);
  EXPECT_TRUE(all().size() == 2);
}

TEST_F(Images, APullAsksAgainAndLeavesTheOldOneIfItFails) {
  const std::string old = digest_from(image("python"));
  engine.registry_version = "2";
  EXPECT_EQ(digest_from(image("python")), old);
  engine.failing = "python2";
  EXPECT_EQ(ended(must(run(builds().submit_image(ours, image("python"), true)))).state, BuildState::kFailed);
  EXPECT_EQ(digest_from(image("python")), old);
  engine.failing = "";
  const Build pulled = ended(must(run(builds().submit_image(ours, image("python"), true))));
  EXPECT_TRUE(engine.orders.back().recipe.pull);
  EXPECT_NE(pulled.release, old);
  EXPECT_EQ(digest_from(image("python")), pulled.release);
}

TEST_F(Images, AFirstUseThatEndsAfterAPullDoesNotUndoIt) {
  engine.gates["python"].shut();
  const Build first = must(run(builds().submit_image(ours, image("python"), false)));
  settle();
  engine.registry_version = "2";
  const Build pulled = ended(must(run(builds().submit_image(ours, image("python"), true))));
  engine.gates["python"].open();
  ended(first);
  EXPECT_EQ(digest_from(image("python")), pulled.release);
}

struct BuiltIns : BuildRig {
  BuiltIns() {
    options.built_in = {{.name = "lab",
                         .resources = {.memory_mib = 2048},
                         .recipe = steps({"one"}),
                         .upload = "files",
                         .context = "a tar"}};
  }

  // The build that a use of it has to wait for.
  Build demand(const ::testing::Matcher<std::string>& words) {
    const Error error = run(templates().resolve(ours, "lab")).error();
    EXPECT_EQ(error.code, Code::kUnavailable);
    EXPECT_EQ(detail(error, "reason"), "template_building");
    EXPECT_THAT(error.message, words);
    return must(run(builds().get(ours, must(BuildId::parse(detail(error, "build"))))));
  }

  Build set_up() { return ended(must(run(builds().submit_built_in(ours, "lab")))); }
};

TEST_F(BuiltIns, AFirstUseStartsOneBuildAndSaysSo) {
  engine.gates["one"].shut();
  const Build build = demand(AllOf(HasSubstr("a few minutes"), HasSubstr("`airlock setup --template lab`")));
  EXPECT_EQ(demand(Not(HasSubstr("failed"))).id, build.id);
  EXPECT_EQ(must(run(builds().submit_built_in(ours, "lab"))).id, build.id);
  settle_until([&] { return engine.running == 1; });
  EXPECT_TRUE(must(run(uploads().has(ours, "files"))));
  engine.gates["one"].open();
  ended(build);
  restart();
  EXPECT_EQ(get(create({.template_ref = "lab"}).sandbox).resources.memory_mib, 2048U);
  EXPECT_EQ(set_up().id, build.id);
  EXPECT_EQ(engine.orders.size(), 1U);
  EXPECT_THAT(run(templates().resolve(theirs, "lab")), FailsWith(Code::kUnavailable, "being built"));
}

TEST_F(BuiltIns, AskingWhetherOneIsBuiltStartsNoBuild) {
  EXPECT_FALSE(must(run(templates().is_built(ours, "lab"))));
  EXPECT_EQ(rows_in("builds"), 0);
}

TEST_F(BuiltIns, TheirNamesAreListedAndCannotBeBuiltOver) {
  EXPECT_THAT(run(templates().resolve(ours, "lab:v2")), FailsWith(Code::kInvalid, "seed:latest, lab:latest"));
  EXPECT_THAT(run(builds().submit_built_in(ours, "other")), FailsWith(Code::kInvalid, "there are: lab"));
  EXPECT_THAT(run(builds().submit(ours, {.name = "lab"}, steps({"a"}))),
              FailsWith(Code::kInvalid, "cannot be built over"));
  EXPECT_EQ(rows_in("builds"), 0);
}

TEST_F(BuiltIns, TheNextCallerHearsOfAFailureAndItIsTriedAgain) {
  engine.failing = "one";
  const Build failed = set_up();
  engine.failing = "";
  engine.gates["one"].shut();
  const Build again = demand(HasSubstr("Its last build failed: one exited with 1"));
  EXPECT_NE(again.id, failed.id);
  engine.gates["one"].open();
  EXPECT_EQ(ended(again).release, digest_of("lab"));
}

TEST_F(BuiltIns, AChangedOneIsRebuiltWhileTheOldServesAndNotAtEveryUse) {
  const std::string old = set_up().release.value();
  options.built_in[0].recipe = steps({"two"});
  engine.failing = "two";
  restart();
  const auto use = [&] {
    const std::string digest = digest_of("lab");
    settle();
    settle_until([&] { return builds().is_idle(); });
    return digest;
  };
  EXPECT_EQ(use(), old);
  engine.failing = "";
  advance(kRenewalInterval - 1s);
  EXPECT_EQ(use(), old);
  EXPECT_EQ(engine.orders.size(), 2U);
  advance(1s);
  EXPECT_EQ(use(), old);
  advance(kRenewalInterval);
  EXPECT_NE(use(), old);
  EXPECT_EQ(engine.orders.size(), 3U);
}

TEST_F(BuiltIns, AnEditionChangesWithAnyPart) {
  std::vector<BuiltInTemplate> variants(5, options.built_in[0]);
  variants[1].context += "x";
  variants[2].resources.vcpu = 1;
  variants[3].recipe.startup.ready = {"true"};
  variants[4].recipe = steps({"o", "ne"});
  std::set<std::string> editions{edition_of(options.built_in[0])};
  for (const BuiltInTemplate& variant : variants) editions.insert(edition_of(variant));
  EXPECT_EQ(editions.size(), variants.size());
}

TEST_F(BuiltIns, ABuildFromOneWaitsForItWithoutTakingItsTurn) {
  options.builds.at_once = 1;
  restart();
  engine.failing = "one";
  EXPECT_EQ(ended(begin_build("app", steps({"a"}, "lab"))).failure->message, "build lab: one exited with 1");
  engine.failing = "";
  build("app", steps({"a"}, "lab"));
}

}  // namespace
}  // namespace airlock::control
