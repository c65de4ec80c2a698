// A body's way from text to the model's values: the refusal of what is unsupported, the schema, the reading.
#include "api/native/requests.h"

#include "api/native/errors.h"
#include "api/native/policies.h"
#include "api/native/schemas.h"
#include "api/native/unsupported.h"
#include "base/test_support.h"

namespace airlock::api::native {
namespace {

JsonDocument parse(std::string_view text) { return must(JsonDocument::parse(text)); }

// "STATUS FIELD" of the refusal, or "ok".
std::string verdict(const Result<>& result) {
  if (result) return "ok";
  return fmt::format("{} {}", error_response(Plane::kManagement, result.error(), "").status,
                     detail_of(result.error(), "field"));
}

std::string on_create(std::string_view members) {
  const JsonDocument body = parse(fmt::format(R"({{"template":"base",{}}})", members));
  return verdict([&]() -> Result<> {
    TRY(refuse_unsupported_fields(body.root()));
    TRY(check(schemas::create_sandbox(), body.root()));
    TRY(const SandboxSpec spec, read_sandbox_spec(body.root()));
    return validate(spec);
  }());
}

std::string on_command(std::string_view text) {
  return verdict(check(schemas::create_command(), parse(text).root()));
}

TEST(Schema, AMissingFieldOrAWrongTypeIs422AndNamesTheField) {
  EXPECT_EQ(on_command("{}"), "422 command");
  EXPECT_EQ(on_command("[]"), "422 body");
  EXPECT_EQ(on_command(R"({"command":null})"), "422 command");
  EXPECT_EQ(on_command(R"({"command":"ls"})"), "422 command");
  EXPECT_EQ(on_command(R"({"command":["ls",null]})"), "422 command");
  EXPECT_EQ(on_command(R"({"command":["ls"],"stdin":1})"), "422 stdin");
  EXPECT_EQ(on_command(R"({"command":["ls"],"pty":{"cols":1}})"), "422 pty.rows");
  EXPECT_EQ(on_create(R"("metadata":{"a":1.5})"), "422 metadata");
  EXPECT_EQ(on_create(R"("env":{"a":1})"), "422 env");
}

TEST(Schema, AValuePastItsLimitIs400AndOneAtItsLimitPasses) {
  EXPECT_EQ(on_create(R"("resources":{"vcpu":32,"memory_mib":512})"), "ok");
  EXPECT_EQ(on_create(R"("resources":{"vcpu":33})"), "400 resources.vcpu");
  EXPECT_EQ(on_create(R"("resources":{"memory_mib":511})"), "400 resources.memory_mib");
  EXPECT_EQ(on_create(fmt::format(R"("name":"{:x<256}")", "")), "ok");
  EXPECT_EQ(on_create(fmt::format(R"("name":"{:x<255}é")", "")), "400 name");
  EXPECT_EQ(on_create(fmt::format(R"("env":{{"{:x<129}":""}})", "")), "400 env");
  EXPECT_EQ(on_create(R"("name":"a\u0000")"), "400 name");
  EXPECT_EQ(on_create(R"("runtime":"docker")"), "400 runtime");
  EXPECT_EQ(on_command(R"({"command":[]})"), "400 command");
}

TEST(Schema, NullsAndUnknownFieldsPass) {
  EXPECT_EQ(on_create(R"("name":null,"runtime":null,"resources":{"vcpu":null},"colour":"red")"), "ok");
}

TEST(Schema, AnErrorNeverShowsAValueFromTheEnvironment) {
  const auto result =
      check(schemas::create_sandbox(), parse(R"({"template":"a","env":{"K":"secret\u0000"}})").root());
  EXPECT_THAT(result, FailsWith(Code::kInvalid, "each value of env must not contain NUL"));
}

TEST(Schema, AParameterIsCheckedAsTheTypeThatItSpells) {
  const Schema digit = shape::integer(0, 9);
  EXPECT_EQ(verdict(check_parameter(digit, "n", "9")), "ok");
  for (const char* text : {"10", "-1", "", "1.0", "+1", " 1", "99999999999999999999"}) {
    EXPECT_EQ(verdict(check_parameter(digit, "n", text)), "400 n") << text;
  }
  EXPECT_EQ(verdict(check_parameter(shape::boolean(), "b", "false")), "ok");
  EXPECT_EQ(verdict(check_parameter(shape::boolean(), "b", "yes")), "400 b");
}

TEST(Unsupported, WhatEverySandboxHasAnywayIsAccepted) {
  EXPECT_EQ(on_create(R"("runtime":"fc","auto_lifecycle":{},"idle_timeout":null,"volume_mounts":[])"), "ok");
}

TEST(Unsupported, WhatNoSandboxCanHaveIsRefused) {
  EXPECT_EQ(on_create(R"("volume_mounts":[{}])"), "400 volume_mounts");
  EXPECT_THAT(refuse_unsupported_fields(parse(R"({"runtime":"gv"})").root()),
              FailsWith(Code::kUnsupported, "runtime gv is not supported"));
}

TEST(Policies, WhatWouldNotBeEnforcedIsRefused) {
  const auto policy = [](std::string_view json) {
    return on_create(fmt::format(R"("auto_lifecycle":{})", json));
  };
  EXPECT_EQ(policy(R"({"stagez":[]})"), "400 auto_lifecycle");
  EXPECT_EQ(policy(R"({"wake":{"on":["ingress"]}})"), "400 auto_lifecycle.wake.on");
  EXPECT_EQ(policy(R"({"condition_sets":{"mine":{"kind":"inactivity"}}})"),
            "400 auto_lifecycle.condition_sets");
  EXPECT_EQ(policy(R"({"condition_sets":{"access_idle":{"kind":"inactivity","activity_source":"command"}}})"),
            "400 auto_lifecycle.condition_sets.access_idle.activity_source");
  EXPECT_EQ(policy(R"({"stages":[{"condition_set":"access_idle","at":"1h","action":"migrate"}]})"),
            "400 auto_lifecycle.stages.action");
  EXPECT_EQ(policy(R"({"stages":[{"condition_set":"access_idle","at":"1h","action":"stop","if":1}]})"),
            "400 auto_lifecycle.stages");
  EXPECT_EQ(policy(R"({"stages":[{"condition_set":"access_idle","at":"soon","action":"stop"}]})"),
            "400 auto_lifecycle.stages.at");
  EXPECT_EQ(on_create(R"("idle_timeout":"1.5m")"), "ok");
  EXPECT_EQ(on_create(R"("idle_timeout":"1.5s")"), "400 idle_timeout");
  EXPECT_EQ(on_create(R"("idle_timeout":"1h","auto_lifecycle":{})"), "400 idle_timeout");
  EXPECT_EQ(on_create(R"("idle_action":"delete")"), "400 idle_action");
  EXPECT_EQ(on_create(R"("checkpoints":{"keep":2})"), "400 checkpoints.keep");
  EXPECT_EQ(on_create(R"("checkpoints":{"each":"1h"})"), "400 checkpoints");
  EXPECT_EQ(on_create(R"("max_lifetime":"0s")"), "400 max_lifetime");
}

TEST(Policies, OneIsReadBackFromHowItIsShown) {
  const Lifecycle lifecycle{.idle = {.wake_on_command = true,
                                     .stages = {{IdleSource::kGuest, 1500ms, IdleAction::kPause},
                                                {IdleSource::kCommand, 1h, IdleAction::kStop},
                                                {IdleSource::kAccess, 2h, IdleAction::kDelete}},
                                     .most_guest_extension = 3h},
                            .max_lifetime = 4h,
                            .checkpoints = {.every = 5h, .keep = 6}};
  Json shown = Json::object();
  add_lifecycle(shown, lifecycle);
  const JsonDocument body = parse(shown.text());
  must(check(schemas::update_sandbox(), body.root()));
  EXPECT_EQ(Lifecycle{}.with(must(read_lifecycle(body.root()))), lifecycle);

  const JsonDocument off = parse(R"({"auto_lifecycle":{},"max_lifetime":"none","checkpoints":{}})");
  EXPECT_EQ(lifecycle.with(must(read_lifecycle(off.root()))), Lifecycle{});
}

TEST(Requests, EveryFieldOfACommandArrives) {
  const JsonDocument body = parse(R"({"command":["a","b"],"cwd":"/c","env":{"K":"v"},"user":"u",
                                      "timeout":"1.5m","stdin":true,"pty":{"cols":3,"rows":4}})");
  const CommandSpec expected{.argv = {"a", "b"},
                             .cwd = "/c",
                             .env = {{"K", "v"}},
                             .user = "u",
                             .timeout = 90s,
                             .open_stdin = true,
                             .pty = PtySize{.cols = 3, .rows = 4}};
  EXPECT_EQ(must(read_command_spec(body.root())), expected);
}

TEST(Requests, MetadataKeepsItsTypes) {
  const Metadata expected{{"s", "1"}, {"n", int64_t{1}}, {"b", true}};
  EXPECT_EQ(must(read_fork_spec(parse(R"({"metadata":{"s":"1","n":1,"b":true}})").root())).metadata,
            expected);
}

TEST(Requests, FilesAreLimitedByTheirDecodedBytesInAll) {
  const JsonDocument body = parse(R"([{"path":"a","data_base64":"aGk="},{"path":"b","data_base64":"aGkK"}])");
  EXPECT_EQ(must(read_file_writes(body.root().items(), 5)).at(1).data, "hi\n");
  EXPECT_THAT(read_file_writes(body.root().items(), 4), FailsWith(Code::kTooLarge, "at most 4 bytes"));
  EXPECT_THAT(read_data(parse(R"({"data_base64":"aGk"})").root()), FailsWith(Code::kInvalid, "padded"));
}

}  // namespace
}  // namespace airlock::api::native
