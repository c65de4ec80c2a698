#include "store/builds.h"

#include "control/templates/build_log.h"
#include "control/templates/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using enum BuildState;

using Building = BuildRig;

TEST_F(Building, AnOpenBuildWaitsForItsRecipeAndTakesOnlyOne) {
  const Build build = must(run(builds().open(ours, {.name = "app", .resources = {.memory_mib = 512}})));
  EXPECT_EQ(build.state, kWaiting);
  EXPECT_THAT(build.target.tags, ElementsAre("latest"));
  EXPECT_TRUE(must(run(templates().get(ours, "app"))).tags.empty());
  const auto reader = begin(builds().read_log(ours, build.id, 0, 10, 1min));

  EXPECT_FALSE(run(builds().start(ours, build.id, {})));
  EXPECT_THAT(run(builds().start(theirs, build.id, steps({"a"}))), FailsWith(Code::kNotFound, "no build"));
  EXPECT_FALSE(*reader);
  EXPECT_EQ(must(run(builds().start(ours, build.id, steps({"a"})))).state, kBuilding);
  EXPECT_THAT(run(builds().start(ours, build.id, steps({"b"}))), FailsWith(Code::kConflict, "not waiting"));
  EXPECT_EQ(ended(build).release, digest_of("app"));
  EXPECT_EQ(must(reader->value()).lines.at(0).text, "RUN a");
  EXPECT_EQ(engine.orders.at(0).resources, (Resources{2, 512, 10240}));
}

TEST_F(Building, ARefusedRequestLeavesNothingBehind) {
  const auto submit = [&](BuildTarget target) {
    return run(builds().submit(ours, std::move(target), steps({"a"})));
  };
  EXPECT_THAT(submit({.name = "a/b"}), FailsWith(Code::kInvalid, "name must be 1 to 255"));
  EXPECT_THAT(submit({.name = "app", .tags = {"-x"}}), FailsWith(Code::kInvalid, "tags must have"));
  EXPECT_THAT(submit({.name = "app", .tags = {kMostTagsAtOnce + 1, "x"}}),
              FailsWith(Code::kInvalid, "at most 64"));
  EXPECT_THAT(submit({.name = "app", .resources = {.vcpu = 0}}), FailsWith(Code::kInvalid, "resources.vcpu"));
  for (const char* name : {"base", "seed"}) {
    EXPECT_THAT(submit({.name = name}), FailsWith(Code::kInvalid, "cannot be built over"));
    EXPECT_THAT(run(builds().open(ours, {.name = name})), FailsWith(Code::kInvalid, "cannot be built over"));
  }
  EXPECT_FALSE(run(builds().submit(ours, {.name = "app"}, {})));
  EXPECT_EQ(rows_in("builds") + rows_in("templates"), 0);
}

TEST_F(Building, AFailureNamesItsStepAndLeavesTheTag) {
  const std::string good = build("app", steps({"a"}));
  const Build failed = ended(begin_build("app", steps({"a", "fail"})));
  EXPECT_EQ(failed.state, kFailed);
  EXPECT_EQ(failed.failure->message, "fail exited with 1");
  EXPECT_EQ(failed.failure->step, "fail");
  EXPECT_THAT(ended(begin_build("app", steps({"throw"}))).failure->message, HasSubstr("a fault"));
  EXPECT_EQ(digest_of("app"), good);
  EXPECT_EQ(must(run(templates().get(ours, "app"))).build_count, 3U);
}

TEST_F(Building, TwoRunAtOnceAndTheRestInTheirOrder) {
  for (const char* word : {"a", "b", "c", "d"}) engine.gates[word].shut();
  const std::array all{begin_build("a", steps({"a"})), begin_build("b", steps({"b"})),
                       begin_build("c", steps({"c"})), begin_build("d", steps({"d"}))};
  EXPECT_EQ(engine.running, 2U);
  EXPECT_THAT(log_of(all[2]), ElementsAre(HasSubstr("Waiting")));
  engine.gates["b"].open();
  ended(all[1]);
  EXPECT_EQ(engine.running, 2U);
  EXPECT_EQ(engine.orders.back().name, "c");
  EXPECT_EQ(must(run(builds().cancel(ours, all[3].id))).state, kCancelled);
  EXPECT_EQ(engine.orders.size(), 3U);
}

TEST_F(Building, TenantsTakeTurns) {
  for (const char* word : {"a", "b", "c", "d"}) engine.gates[word].shut();
  const Build first = begin_build("a", steps({"a"}));
  for (const char* word : {"b", "c"}) begin_build(word, steps({word}));
  must(run(builds().submit(theirs, {.name = "d"}, steps({"d"}))));
  engine.gates["a"].open();
  ended(first);
  EXPECT_EQ(engine.orders.back().name, "d");
}

TEST_F(Building, OneTenantCannotFillTheQueue) {
  engine.gates["a"].shut();
  const auto submit = [&](const TenantId& tenant) {
    return run(builds().submit(tenant, {.name = "app"}, steps({"a"})));
  };
  for (size_t count = 0; count < kMostBuildsOfATenant; ++count) must(submit(ours));
  EXPECT_THAT(submit(ours), FailsWith(Code::kExhausted, "queue"));
  EXPECT_TRUE(submit(theirs));
}

TEST_F(Building, TheTimeLimitRunsFromItsTurn) {
  options.builds.at_once = 1;
  restart();
  engine.gates["a"].shut();
  const Build first = begin_build("one", steps({"a"}));
  const Build second = begin_build("two", steps({"a"}));
  advance(1h - 1s);
  EXPECT_EQ(now(first).state, kBuilding);
  advance(1s);
  EXPECT_EQ(now(first).state, kFailed);
  EXPECT_THAT(now(first).failure->message, HasSubstr("time limit of 3600 s"));
  EXPECT_EQ(now(first).failure->step, "a");
  advance(1h - 1s);
  EXPECT_EQ(now(second).state, kBuilding);
}

TEST_F(Building, BuildsThatWaitForARecipeAreBoundedAndExpire) {
  const Build first = must(run(builds().open(ours, {.name = "app"})));
  for (int64_t count = 1; count < kMostWaitingBuilds; ++count)
    must(run(builds().open(ours, {.name = "app"})));
  EXPECT_THAT(run(builds().open(ours, {.name = "app"})), FailsWith(Code::kExhausted, "waiting"));
  advance(kLongestWaitForRecipe - 1min);
  EXPECT_EQ(now(first).state, kWaiting);
  settle_until([&] {
    advance(1min);
    return now(first).finished();
  });
  EXPECT_THAT(run(builds().start(ours, first.id, steps({"a"}))),
              FailsWith(Code::kConflict, "no recipe came"));
  EXPECT_TRUE(run(builds().open(ours, {.name = "app"})));
}

TEST_F(Building, OfTwoThatOverlapTheLaterStartedHasTheTag) {
  const Build later = must(run(builds().open(ours, {.name = "app"})));
  engine.gates["slow"].shut();
  const Build earlier = begin_build("app", steps({"slow"}), {"latest", "own"});
  must(run(builds().start(ours, later.id, steps({"quick"}))));
  ended(later);
  engine.gates["slow"].open();
  EXPECT_EQ(ended(earlier).state, kReady);
  EXPECT_EQ(digest_of("app"), now(later).release);
  EXPECT_EQ(digest_of("app:own"), now(earlier).release);
}

TEST_F(Building, ACancelEndsItAndChangesNothingThatHasEnded) {
  const Build good = ended(begin_build("app", steps({"a"})));
  engine.gates["finalize"].shut();
  const Build running = begin_build("app", steps({"b"}));
  const Build waiting = must(run(builds().open(ours, {.name = "app"})));
  EXPECT_THAT(run(builds().cancel(theirs, running.id)), FailsWith(Code::kNotFound, "no build"));
  EXPECT_THAT(run(builds().read_log(theirs, running.id, 0, 1, 0s)), FailsWith(Code::kNotFound, "no build"));
  EXPECT_EQ(engine.running, 1U);
  for (const Build& build : {running, waiting})
    EXPECT_EQ(must(run(builds().cancel(ours, build.id))).state, kCancelled);
  EXPECT_EQ(engine.running, 0U);
  EXPECT_EQ(must(run(builds().cancel(ours, good.id))).state, kReady);
  EXPECT_EQ(digest_of("app"), good.release);
}

TEST_F(Building, ACaptureOutlastsACancelAndKeepsItsBuilderAndItsStep) {
  node.capture_gate.shut();
  const Build cancelled = begin_build("app", steps({"a"}));
  EXPECT_EQ(must(run(builds().cancel(ours, cancelled.id))).state, kCancelled);
  settle();
  EXPECT_EQ(node.held.lives.size(), 1U);
  node.capture_gate.open();
  settle();
  EXPECT_EQ(node.held.lives.size(), 0U);
  build("app", steps({"a"}));
  EXPECT_EQ(node.captures.size(), 1U);
  EXPECT_TRUE(node.captures[0].disk_only);
}

TEST_F(Building, DeletingTheTemplateCancelsItsBuilds) {
  engine.gates["a"].shut();
  const Build running = begin_build("app", steps({"a"}));
  const Build waiting = must(run(builds().open(ours, {.name = "app"})));
  const Build other = begin_build("other", steps({"a"}));
  must(run(templates().remove(ours, "app")));
  for (const Build& build : {running, waiting}) {
    EXPECT_EQ(ended(build).state, kCancelled);
    EXPECT_EQ(now(build).failure->message, "the template was deleted");
  }
  EXPECT_EQ(now(other).state, kBuilding);
  EXPECT_EQ(rows_in("templates"), 1);
}

// The build's last write is queued behind the other two, before it can hear of either.
TEST_F(Building, OneThatEndsAsItsTemplateIsReplacedDoesNotTagTheNewOne) {
  engine.gates["finalize"].shut();
  const Build old = begin_build("app", steps({"a"}));
  std::optional<Result<>> removed;
  std::optional<Result<Build>> opened;
  with_the_store_held_up([&] {
    calls.spawn(store_in(removed, templates().remove(ours, "app")));
    calls.spawn(store_in(opened, builds().open(ours, {.name = "app"})));
    loop.settle();
    engine.gates["finalize"].open();
  });
  EXPECT_EQ(ended(old).state, kCancelled);
  EXPECT_TRUE(removed.value() && opened.value());
  EXPECT_TRUE(must(run(templates().get(ours, "app"))).tags.empty());
}

TEST_F(Building, AShutdownCancelsThemAndWaitsForTheirBuilders) {
  node.capture_gate.shut();
  node.destroy_gate.shut();
  const Build build = begin_build("app", steps({"a"}));
  const auto stopped = begin(control->shut_down());
  EXPECT_THAT(run(builds().submit(ours, {.name = "app"}, steps({"a"}))), FailsWith(Code::kUnavailable, ""));
  node.capture_gate.open();
  settle();
  EXPECT_FALSE(*stopped);
  node.destroy_gate.open();
  settle_until([&] { return stopped->has_value(); });
  EXPECT_TRUE(node.held.lives.empty());
  control.reset();
  start();
  EXPECT_EQ(now(build).state, kCancelled);
  EXPECT_THAT(log_of(build), ElementsAre("RUN a"));
}

TEST_F(Building, AfterACrashTheyHaveFailedAndTheirLogsAreThere) {
  const std::string good = build("app", steps({"a"}));
  engine.gates["c"].shut();
  const Build running = begin_build("app", steps({"b", "c"}));
  const Build waiting = must(run(builds().open(ours, {.name = "app"})));
  EXPECT_EQ(rows_in("build_logs"), 1) << "a line was written by itself";
  advance(1s);
  crash_and_start();
  for (const Build& build : {running, waiting}) {
    EXPECT_EQ(now(build).state, kFailed);
    EXPECT_THAT(now(build).failure->message, HasSubstr("restarted"));
  }
  EXPECT_THAT(log_of(running), ElementsAre("RUN b", "RUN c"));
  EXPECT_EQ(digest_of("app"), good);
}

TEST_F(Building, AReaderWaitsForALineOrTheEndButNoLongerThanItSaid) {
  engine.gates["a"].shut();
  const Build build = begin_build("app", steps({"a"}));
  const auto impatient = begin(builds().read_log(ours, build.id, 1, 10, 5s));
  const auto next = begin(builds().read_log(ours, build.id, 1, 10, 1min));
  const auto far = begin(builds().read_log(ours, build.id, SIZE_MAX, 10, 1min));
  advance(5s);
  EXPECT_TRUE(must(impatient->value()).lines.empty());
  engine.orders[0].log(BuildLine::Level::kOutput, "7", std::string{"a\0b", 3});
  settle();
  EXPECT_EQ(must(next->value()).lines.at(0).text, "ab");
  EXPECT_FALSE(*far);
  engine.gates["a"].open();
  ended(build);
  EXPECT_EQ(must(far->value()).build.state, kReady);

  const BuildLine stored = must(run(builds().read_log(ours, build.id, 1, 10, 1min))).lines.at(0);
  EXPECT_EQ(std::tie(stored.time, stored.step, stored.text), std::tuple(clock.now(), "7", "ab"));
  EXPECT_EQ(stored.level, BuildLine::Level::kOutput);
  EXPECT_TRUE(must(run(builds().read_log(ours, build.id, SIZE_MAX, SIZE_MAX, 1min))).lines.empty());
}

TEST_F(Building, ALongLogKeepsItsStartAndItsEndAtTheSameOffsets) {
  engine.gates["a"].shut();
  const Build build = begin_build("app", steps({"a"}));
  const size_t count = BuildLog::kHead.lines + BuildLog::kTail.lines + 7;
  for (size_t number = 1; number < count; ++number) {
    engine.orders[0].log(BuildLine::Level::kOutput, "a", std::to_string(number));
    if (number == 300) advance(1s);
  }
  const auto early = log_of(build);
  ASSERT_EQ(early.size(), BuildLog::kHead.lines + 1);
  EXPECT_THAT(early.back(), HasSubstr("The log is full"));
  engine.gates["a"].open();
  ended(build);
  restart();
  const auto whole = log_of(build);
  ASSERT_EQ(whole.size(), early.size() + 1 + BuildLog::kTail.lines);
  EXPECT_TRUE(std::equal(early.begin(), early.end(), whole.begin()));
  EXPECT_EQ(whole[early.size()], "Lines left out here: 7");
  EXPECT_EQ(whole.back(), std::to_string(count - 1));
}

TEST(BuildLogs, AreBoundedInBytesToo) {
  constexpr size_t kLine = 4 * kKiB;
  const auto lines_kept = [](size_t count) {
    BuildLog log;
    while (count-- > 0) log.add({.text = std::string(kLine, 'x')});
    log.close();
    return log.lines().size();
  };
  const size_t head = BuildLog::kHead.bytes / kLine;
  const size_t tail = BuildLog::kTail.bytes / kLine;
  EXPECT_EQ(lines_kept(head), head);
  EXPECT_EQ(lines_kept(head + tail), head + 1 + tail);
  EXPECT_EQ(lines_kept(10 * head), head + 2 + tail);
}

TEST_F(Building, NoRecipeIsStored) {
  Recipe recipe = steps({"a"});
  recipe.stages[0].source = ImageSource{"private/app", RegistryLogin{"someone", "hunter2-hunter2"}};
  build("app", recipe);
  create_from(std::get<ImageSource>(recipe.stages[0].source));
  EXPECT_THAT(stored_bytes(), Not(HasSubstr("hunter2")));
}

TEST_F(Building, TheListIsNewestFirstAndOldRecordsGoUnlessATagComesFromThem) {
  const Build tagged = ended(begin_build("app", steps({"a"})));
  advance(1s);
  const Build failed = ended(begin_build("other", steps({"fail"})));
  const auto page = must(run(builds().list(ours, {}, {.limit = 1})));
  EXPECT_EQ(page.items.at(0).id, failed.id);
  EXPECT_EQ(must(run(builds().list(ours, {}, {.cursor = page.next_cursor}))).items.at(0).id, tagged.id);
  EXPECT_EQ(must(run(builds().list(ours, "app", {}))).items.size(), 1U);
  EXPECT_TRUE(must(run(builds().list(theirs, {}, {}))).items.empty());

  clock.advance(1s);
  const auto add_record = [&] { must(run(builds().submit_image(ours, image("e2bdev/base"), false))); };
  for (int64_t count = 1; count < store::kMostEndedBuilds; ++count) add_record();
  EXPECT_TRUE(run(builds().get(ours, failed.id)));
  add_record();
  EXPECT_FALSE(run(builds().get(ours, failed.id)));
  EXPECT_THAT(log_of(tagged), ElementsAre("RUN a"));
}

Task<bool> until_idle(Control& control) {
  co_await control.wait_until_idle();
  co_return true;
}

TEST_F(Building, AServerIsNotIdleUntilABuildHasEndedAndCouldHaveBeenUsed) {
  engine.gates["a"].shut();
  const Build build = begin_build("app", steps({"a"}));
  const auto idle = begin(until_idle(*control));
  advance(10min);
  engine.gates["a"].open();
  ended(build);
  const SandboxId id = create({.template_ref = "app"}).sandbox;
  advance(10s);
  EXPECT_FALSE(*idle);
  remove(id);
  EXPECT_TRUE(*idle);
}

}  // namespace
}  // namespace airlock::control
