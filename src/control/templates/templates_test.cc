#include "control/templates/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::Field;
using ::testing::HasSubstr;

using Catalog = BuildRig;

TEST_F(Catalog, AReleaseIsFoundByTagAndByDigestAsItWasBuilt) {
  Recipe recipe = steps({"a"});
  recipe.startup = {.start = {"serve", ""}, .ready = {"check"}};
  const std::string digest = build("app", recipe, {"v1", "v1", "latest"});
  const Time built_at = clock.now();
  restart();
  for (const std::string& reference :
       std::vector<std::string>{"app", "app:v1", "app@" + digest, "app@" + digest.substr(0, 19)})
    EXPECT_EQ(digest_of(reference), digest) << reference;
  const Release release = *must(run(templates().resolve(ours, "app"))).release;
  EXPECT_EQ(release, (Release{.digest = digest,
                              .layer = node.captures.at(0).id,
                              .resources = kDefaultResources,
                              .defaults = {.user = "app", .cwd = "/app", .env = {{"A", "b=c"}}},
                              .startup = recipe.startup,
                              .size_bytes = 1000,
                              .built_at = built_at}));
  EXPECT_THAT(must(run(templates().get(ours, "app"))).tags,
              ElementsAre(Field(&Tag::name, "latest"), Field(&Tag::name, "v1")));
  EXPECT_EQ(must(run(templates().find_release(ours, digest))).name, "app");
  EXPECT_EQ(must(run(templates().resolve(ours, "seed"))).release, nullptr);
}

TEST_F(Catalog, AnEqualDigestIsTheSameReleaseAndAnOldOneKeepsItsName) {
  const std::string first = build("app", steps({"a"}));
  EXPECT_EQ(build("app", steps({"a"})), first);
  EXPECT_EQ(build("twin", steps({"a"})), first);
  EXPECT_EQ(rows_in("releases"), 1);
  const std::string second = build("app", steps({"b"}));
  EXPECT_EQ(digest_of("app"), second);
  EXPECT_EQ(digest_of("app@" + first), first);
  EXPECT_EQ(digest_of("twin@" + second), "");
}

TEST_F(Catalog, AnotherTenantsTemplateIsAMissingOne) {
  const std::string digest = build("app", steps({"a"}));
  EXPECT_THAT(run(templates().resolve(theirs, "app")).error().message,
              EndsWith("there are: base:latest, seed:latest"));
  EXPECT_FALSE(run(templates().resolve(theirs, "app@" + digest)));
  EXPECT_FALSE(run(templates().find_release(theirs, digest)));
  EXPECT_THAT(run(templates().get(theirs, "app")), FailsWith(Code::kNotFound, "no template app"));
  EXPECT_THAT(run(templates().tag(theirs, "app", {"x"})), FailsWith(Code::kNotFound, "no template app"));
  EXPECT_THAT(run(templates().untag(theirs, "app", {"latest"})),
              FailsWith(Code::kNotFound, "no template app"));
  EXPECT_THAT(run(templates().remove(theirs, "app")), FailsWith(Code::kNotFound, "no template app"));
  EXPECT_TRUE(must(run(templates().list(theirs, {}))).items.empty());
  EXPECT_NE(ended(must(run(builds().submit(theirs, {.name = "app"}, steps({"a"}))))).release, digest)
      << "a step was shared";
}

TEST_F(Catalog, AMissingOneIsAnsweredWithSomeThatExistItsOwnTagsFirst) {
  std::vector<std::string> tags;
  while (tags.size() < kMostListedTemplates) tags.push_back(fmt::format("t{:02}", tags.size()));
  build("app", steps({"a"}), tags);
  EXPECT_THAT(run(templates().resolve(ours, "zoo")).error().message, EndsWith("app:t18, app:t19"));
  build("zoo", steps({"a"}), {"v1"});
  const Error error = run(templates().resolve(ours, "zoo")).error();
  EXPECT_THAT(error.message,
              HasSubstr("zoo does not exist; there are: base:latest, seed:latest, zoo:v1, app:t00"));
  EXPECT_THAT(error.message, EndsWith("app:t18, and more"));
  EXPECT_EQ(detail(error, "field"), "template");
}

TEST_F(Catalog, TagsMoveAndGoAllOrNone) {
  const Build first = ended(begin_build("app", steps({"a"}), {"v1"}));
  const std::string second = build("app", steps({"b"}));
  EXPECT_EQ(must(run(templates().tag(ours, "app:v1", {"latest", "stable"}))), first.id);
  EXPECT_EQ(digest_of("app"), first.release);
  must(run(templates().tag(ours, "app@" + second, {"stable"})));
  EXPECT_EQ(digest_of("app:stable"), second);

  EXPECT_THAT(run(templates().untag(ours, "app", {"stable", "typo"})),
              FailsWith(Code::kNotFound, "no tag typo"));
  EXPECT_EQ(digest_of("app:stable"), second);
  must(run(templates().untag(ours, "app", {"stable", "stable"})));
  EXPECT_EQ(digest_of("app:stable"), "");
  EXPECT_THAT(run(templates().tag(ours, "app", {})), FailsWith(Code::kInvalid, "tags"));
  EXPECT_THAT(run(templates().tag(ours, "app", {"a b"})), FailsWith(Code::kInvalid, "tags"));
  EXPECT_THAT(run(templates().tag(ours, "base", {"x"})), FailsWith(Code::kInvalid, "comes with Airlock"));
  EXPECT_THAT(run(templates().remove(ours, "seed")), FailsWith(Code::kInvalid, "comes with Airlock"));
}

TEST_F(Catalog, TheListGoesByName) {
  for (const char* name : {"b", "a", "c"}) must(run(builds().open(ours, {.name = name})));
  const auto page = must(run(templates().list(ours, {.limit = 2})));
  EXPECT_THAT(page.items, ElementsAre(Field(&BuiltTemplate::name, "a"), Field(&BuiltTemplate::name, "b")));
  const auto rest = must(run(templates().list(ours, {.cursor = page.next_cursor})));
  EXPECT_THAT(rest.items, ElementsAre(Field(&BuiltTemplate::name, "c")));
  EXPECT_FALSE(rest.next_cursor);
  EXPECT_THAT(run(templates().list(ours, {.cursor = "x"})), FailsWith(Code::kInvalid, "cursor"));
}

TEST_F(Catalog, TemplatesAndTagsAreBounded) {
  build("app", steps({"a"}));
  engine.gates["b"].shut();
  const Build late = begin_build("app", steps({"b"}), {"late"});
  const auto numbers = [](int64_t last) {
    return fmt::format("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})", last);
  };
  run_sql(numbers(kMostTemplates - 2) +
          "INSERT INTO templates SELECT 'default', 't' || i, 0, 0, 0, 0 FROM n");
  run_sql(numbers(kMostTags - 2) +
          "INSERT INTO template_tags SELECT tenant, name, 't' || i, digest, build_id, 0, 0 FROM "
          "template_tags, n");

  EXPECT_TRUE(run(builds().open(ours, {.name = "last"})));
  EXPECT_THAT(run(builds().open(ours, {.name = "more"})),
              FailsWith(Code::kConflict, "at most 1000 templates"));
  EXPECT_TRUE(run(templates().tag(ours, "app", {"last"})));
  EXPECT_THAT(run(templates().tag(ours, "app", {"more"})), FailsWith(Code::kConflict, "at most 1000 tags"));
  EXPECT_THAT(run(builds().open(ours, {.name = "app", .tags = {"more"}})),
              FailsWith(Code::kConflict, "1000 tags"));
  EXPECT_TRUE(run(builds().open(ours, {.name = "app"})));
  engine.gates["b"].open();
  EXPECT_THAT(ended(late).failure->message, HasSubstr("at most 1000 tags"));
  EXPECT_EQ(must(run(templates().list(ours, {}))).items.size(), 1U) << "a page has bounded tags";
}

TEST_F(Catalog, ASandboxStartsFromItsReleaseAtItsSize) {
  Recipe recipe = steps({"a"});
  recipe.startup.start = {"serve"};
  const Build built =
      ended(must(run(builds().submit(ours, {.name = "app", .resources = {.memory_mib = 2048}}, recipe))));
  const Sandbox sandbox = get(create({.template_ref = "app:latest", .resources = {.vcpu = 1}}).sandbox);
  EXPECT_EQ(sandbox.template_ref, "app:latest");
  EXPECT_EQ(sandbox.template_digest, built.release);
  EXPECT_EQ(sandbox.resources, (Resources{1, 2048, 10240}));
  const ReleaseImage image = std::get<FromTemplate>(node.launches.at(0).origin).release.value();
  EXPECT_EQ(std::tie(image.name, image.layer, image.startup),
            std::tuple("app", node.captures.at(0).id, recipe.startup));
  create();
  EXPECT_EQ(node.launches.at(1).origin, Origin{FromTemplate{}});
}

TEST_F(Catalog, ACreateThatACrashCutShortKeepsItsReleaseThoughTheTemplateIsGone) {
  build("app", steps({"a"}));
  node.create_gate.shut();
  const Operation operation = create({.template_ref = "app"});
  must(run(templates().remove(ours, "app")));
  crash_and_start();
  EXPECT_EQ(get(operation.sandbox).state, SandboxState::kRunning);
  EXPECT_EQ(std::get<FromTemplate>(node.launches.back().origin).release.value().layer,
            node.captures.at(0).id);
}

TEST_F(Catalog, ACreateFromAnEarlierBaseIsTakenUpToo) {
  node.create_gate.shut();
  const Operation operation = create();
  crash();
  node.machine.templates[0].digest = "sha256:" + std::string(64, 'b');
  start();
  EXPECT_EQ(settled(operation).state, OperationState::kSucceeded);
}

}  // namespace
}  // namespace airlock::control
