// Each limit on a request, at its edge and one step past it.
#include <rapidcheck.h>

#include "base/test_support.h"
#include "model/idempotency.h"
#include "model/operation.h"
#include "model/page.h"
#include "model/sandbox.h"
#include "model/session.h"
#include "model/template_ref.h"

namespace airlock {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace): literals only.
using ::testing::ElementsAre;
using Detail = Error::Detail;

// The field that an error blames, or "ok".
template <typename T>
std::string verdict(const Result<T>& result) {
  if (result) return "ok";
  EXPECT_EQ(result.error().code, Code::kInvalid);
  EXPECT_EQ(result.error().details.at(0).key, "field");
  return result.error().details.at(0).value;
}

std::string verdict(SandboxSpec spec) {
  spec.template_ref = "base";
  return verdict(validate(spec));
}

std::string verdict(CommandSpec spec) {
  if (spec.argv.empty()) spec.argv = {"true"};
  return verdict(validate(spec));
}

std::string text(size_t size) { return std::string(size, 'a'); }

// `count` entries with keys of four bytes.
template <typename Map>
Map entries(int count, size_t value_size) {
  Map map;
  for (int i = 0; i < count; ++i) map.emplace(fmt::format("k{:03}", i), text(value_size));
  return map;
}

TEST(SandboxRules, LimitTheName) {
  EXPECT_EQ(verdict(SandboxSpec{.name = text(256)}), "ok");
  EXPECT_EQ(verdict(SandboxSpec{.name = text(257)}), "name");
  EXPECT_EQ(verdict(SandboxSpec{.name = "a\0b"s}), "name");
}

TEST(SandboxRules, WantATemplateOrASnapshot) {
  EXPECT_EQ(verdict(validate(SandboxSpec{.snapshot = SnapshotId{}, .disk_only = true})), "ok");
  EXPECT_EQ(verdict(validate(SandboxSpec{})), "template");
  EXPECT_EQ(verdict(SandboxSpec{.snapshot = SnapshotId{}}), "snapshot");
  EXPECT_EQ(verdict(SandboxSpec{.disk_only = true}), "disk_only");
}

TEST(SandboxRules, LimitAFork) {
  for (const int64_t count : {int64_t{1}, kMostForks})
    EXPECT_EQ(verdict(validate(ForkSpec{.count = count})), "ok");
  for (const int64_t count : {int64_t{0}, kMostForks + 1})
    EXPECT_EQ(verdict(validate(ForkSpec{.count = count})), "count");
}

TEST(SandboxRules, LimitTheLifecycle) {
  const auto of = [](LifecycleChange change) { return verdict(SandboxSpec{.lifecycle = std::move(change)}); };
  const auto stages = [](size_t count, Duration after) {
    return IdlePolicy{.stages = std::vector(count, IdleStage{.after = after})};
  };
  EXPECT_EQ(of({.idle = stages(100, 1s), .max_lifetime = 1s, .checkpoints = CheckpointPolicy{1s, 100}}),
            "ok");
  EXPECT_EQ(of({.idle = IdlePolicy{}, .max_lifetime = 0s, .checkpoints = CheckpointPolicy{}}), "ok");
  EXPECT_EQ(of({.idle = stages(101, 1s)}), "auto_lifecycle.stages");
  EXPECT_EQ(of({.idle = stages(1, 999ms)}), "auto_lifecycle.stages.at");
  EXPECT_EQ(of({.max_lifetime = 999ms}), "max_lifetime");
  EXPECT_EQ(of({.checkpoints = CheckpointPolicy{999ms, 1}}), "checkpoints.every");
  for (const int64_t keep : {0, 101})
    EXPECT_EQ(of({.checkpoints = CheckpointPolicy{1s, keep}}), "checkpoints.keep");
}

TEST(SnapshotRules, LimitALabelAndKeepItApartFromIds) {
  const auto of = [](std::string label) {
    return verdict(validate(Order{.kind = OperationKind::kCheckpoint, .label = label}));
  };
  EXPECT_EQ(of(text(256)), "ok");
  for (const std::string& label : {text(257), ""s, "a\0"s, SnapshotId{}.text()})
    EXPECT_EQ(of(label), "label");
}

TEST(SandboxRules, LimitTheEnvironment) {
  auto full = entries<Environment>(8, 8188);
  for (const auto& env : {entries<Environment>(256, 1), {{text(128), text(8192)}}, {{"a.b", ""}}, full}) {
    EXPECT_EQ(verdict(SandboxSpec{.env = env}), "ok");
  }
  full.begin()->second += 'a';
  for (const auto& env : {entries<Environment>(257, 1),
                          {{text(129), ""}},
                          {{"a", text(8193)}},
                          full,
                          {{"", "a"}},
                          {{"a=b", "c"}},
                          {{"a\0"s, "b"}},
                          {{"a", "\0"s}}}) {
    EXPECT_EQ(verdict(SandboxSpec{.env = env}), "env");
  }
}

TEST(SandboxRules, LimitTheMetadata) {
  auto full = entries<Metadata>(16, 1020);
  for (const auto& metadata : {entries<Metadata>(64, 1), {{text(128), text(1024)}}, full}) {
    EXPECT_EQ(verdict(SandboxSpec{.metadata = metadata}), "ok");
  }
  full.begin()->second = text(1021);
  for (const auto& metadata : {entries<Metadata>(65, 1),
                               {{text(129), true}},
                               {{"a", text(1025)}},
                               full,
                               {{"a\0"s, true}},
                               {{"a", "\0"s}}}) {
    EXPECT_EQ(verdict(SandboxSpec{.metadata = metadata}), "metadata");
  }
}

TEST(SandboxRules, LimitEachResource) {
  EXPECT_EQ(verdict(SandboxSpec{.resources = {1, 512, 1}}), "ok");
  EXPECT_EQ(verdict(SandboxSpec{.resources = {32, 8192, 131072}}), "ok");
  for (const int64_t vcpu : {0L, 33L, -1L, (1L << 32) + 1}) {
    EXPECT_EQ(verdict(SandboxSpec{.resources = {.vcpu = vcpu}}), "resources.vcpu");
  }
  for (const int64_t mib : {511, 8193}) {
    EXPECT_EQ(verdict(SandboxSpec{.resources = {.memory_mib = mib}}), "resources.memory_mib");
  }
  for (const int64_t mib : {0, 131073}) {
    EXPECT_EQ(verdict(SandboxSpec{.resources = {.disk_mib = mib}}), "resources.disk_mib");
  }
}

TEST(CommandRules, LimitTheArguments) {
  EXPECT_EQ(verdict(validate(CommandSpec{})), "command");
  EXPECT_EQ(verdict(CommandSpec{.argv = std::vector(4096, text(64))}), "ok");
  EXPECT_EQ(verdict(CommandSpec{.argv = std::vector(4097, text(1))}), "command");
  EXPECT_EQ(verdict(CommandSpec{.argv = {"a", text(262144)}}), "command");
  EXPECT_EQ(verdict(CommandSpec{.argv = {"a\0"s}}), "command");
}

TEST(CommandRules, LimitTheDirectory) {
  for (const auto& cwd : {text(4096), "/"s, "src/é"s}) EXPECT_EQ(verdict(CommandSpec{.cwd = cwd}), "ok");
  for (const auto& cwd : {text(4097), ""s, "/a\n"s, "/a\x7f"s, "C:/a"s, "//host"s, R"(\\host)"s}) {
    EXPECT_EQ(verdict(CommandSpec{.cwd = cwd}), "cwd");
  }
}

TEST(CommandRules, LimitTheRest) {
  EXPECT_EQ(
      verdict(CommandSpec{.env = {{"_a1", "x"}}, .user = text(64), .timeout = 1ns, .pty = {{1, 65535}}}),
      "ok");
  for (const char* key : {"1a", "a.b", ""}) EXPECT_EQ(verdict(CommandSpec{.env = {{key, "x"}}}), "env");
  for (const auto& user : {text(65), ""s}) EXPECT_EQ(verdict(CommandSpec{.user = user}), "user");
  EXPECT_EQ(verdict(CommandSpec{.timeout = 0s}), "timeout");
  EXPECT_EQ(verdict(CommandSpec{.pty = {{0, 24}}}), "pty");
  EXPECT_EQ(verdict(CommandSpec{.pty = {{80, 65536}}}), "pty");
  EXPECT_EQ(verdict(validate(WatchSpec{})), "path");
  for (const int number : {1, 64}) EXPECT_EQ(verdict(validate_signal(number)), "ok");
  for (const int number : {0, 65}) EXPECT_EQ(verdict(validate_signal(number)), "signal");
  EXPECT_EQ(verdict(validate_process_id(text(128))), "ok");
  EXPECT_EQ(verdict(validate_process_id(text(129))), "process_id");
}

TEST(IdempotencyKeys, ArePrintableAndBounded) {
  for (const auto& key : {text(1024), "a b\t~"s}) EXPECT_EQ(verdict(validate(Idempotency{.key = key})), "ok");
  for (const auto& key : {text(1025), ""s, "a\n"s, "é"s}) {
    EXPECT_EQ(verdict(validate(Idempotency{.key = key})), "Idempotency-Key");
  }
}

TEST(TemplateRefs, FollowTheirGrammar) {
  for (const auto& good : {text(255), "a:" + text(128), text(255) + ':' + text(128), "a.b-c_d:_1.x-y"s,
                           "a@sha256:" + text(12), "a@blake3:" + text(64)}) {
    EXPECT_EQ(verdict(TemplateRef::parse(good)), "ok") << good;
  }
  for (const auto& bad : {""s, "."s, "..:a"s, "a/b"s, text(256), "a:"s, "a:-b"s, "a:b:c"s, "a:" + text(129),
                          "a@"s, "a@sha256:" + text(11), "a@sha256:" + text(65), "a@sha256:AAAAAAAAAAAA"s,
                          "a@md5:" + text(12), "a:b@sha256:" + text(12)}) {
    EXPECT_EQ(verdict(TemplateRef::parse(bad)), "template") << bad;
  }
}

TEST(TemplateRefs, ResolveByNameAliasOrDigest) {
  const std::vector<Template> templates{
      {.name = "other"}, {.name = "base", .aliases = {"seed"}, .digest = "sha256:" + text(64)}};
  for (const auto& good : {"base"s, "seed:latest"s, "seed@sha256:" + text(12)}) {
    EXPECT_EQ(must(resolve_template(good, templates)).name, "base");
  }
  for (const auto& bad : {"nope"s, "base:v2"s, "base@sha256:bbbbbbbbbbbb"s, "base@blake3:" + text(12)}) {
    EXPECT_THAT(resolve_template(bad, templates),
                FailsWith(Code::kInvalid, "other:latest, base:latest, seed:latest"));
  }
}

TEST(Pages, HaveADefaultSizeAndAGreatest) {
  EXPECT_EQ(must(page_size({})), 100U);
  EXPECT_EQ(must(page_size({.limit = 1})), 1U);
  EXPECT_EQ(must(page_size({.limit = 65535})), 1000U);
  EXPECT_EQ(verdict(page_size({.limit = 65536})), "limit");
}

TEST(Cursors, KeepAnyPositionButOnlyForTheirOwnList) {
  EXPECT_TRUE(rc::check([](const std::string& position) {
    RC_PRE(!position.empty());
    const std::string cursor = make_cursor("cats", position);
    RC_ASSERT(must(parse_cursor("cats", cursor)) == position);
    RC_ASSERT(verdict(parse_cursor("dogs", cursor)) == "cursor");
    RC_ASSERT(verdict(parse_cursor("cats", cursor + "0")) == "cursor");
  }));
}

TEST(SessionIds, CarryTheirKind) {
  for (const auto kind : {SessionKind::kProcess, SessionKind::kTerminal, SessionKind::kFileWatch}) {
    const auto id = SessionId::random(kind);
    EXPECT_EQ(must(SessionId::parse(id.text())), id);
  }
  for (const auto& bad : {""s, "proc_"s, "proc_1"s, Uuid::random().text(), SandboxId::random().text()}) {
    EXPECT_FALSE(SessionId::parse(bad)) << bad;
  }
}

TEST(SandboxFailures, KeepTheEndOfTheConsoleAsValidText) {
  const auto failure =
      SandboxFailure::from({.message = text(kMiB), .details = {{"console", text(kMiB) + "\xff\0 panic"s}}});
  EXPECT_LE(failure.reason.size() + failure.console.size(), 11 * kKiB);
  EXPECT_THAT(failure.console, ::testing::EndsWith("a\uFFFD panic"));
}

TEST(NotRunning, SaysHowToStartOnlyWhatCanBeStarted) {
  const auto id = SandboxId::random();
  EXPECT_THAT(not_running(id, SandboxState::kFailed).error().details,
              ElementsAre(Detail{"reason", "sandbox_not_running"}, Detail{"state", "failed"}));
  EXPECT_EQ(not_running(id, SandboxState::kStopped).error().details.at(2),
            (Detail{"wake", "POST /v1/sandboxes/" + id.text() + ":start"}));
}

}  // namespace
}  // namespace airlock
