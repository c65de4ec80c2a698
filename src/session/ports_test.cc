#include "session/ports.h"

#include <sys/socket.h>

#include "control/test_rig.h"

namespace airlock::session {
namespace {

struct Visits : control::Rig {
  void SetUp() override {
    Rig::SetUp();
    node.on_dial_port = [this](uint16_t) {
      ++dials;
      return make_duplex(loop.executor(), must(make_socket_pair(SOCK_STREAM)).first);
    };
  }

  Pass pass_to_new_sandbox() {
    const SandboxSpec spec{.lifecycle = {.idle = IdlePolicy::simple(60s, IdleAction::kSuspend)},
                           .ingress = {.otherwise = Visibility::kPublic}};
    return {.sandbox = must(sandboxes().find(ours, create(spec).sandbox)), .port = 80};
  }

  void close(const Pass& pass) {
    must(run(sandboxes().update(ours, pass.sandbox->ref().id, {.port = PortChange{.port = pass.port}}, {})));
  }

  Ports ports{clock, {.all = {.per_sandbox = 3, .in_all = 9}, .strangers = {.per_sandbox = 2, .in_all = 3}}};
  int dials = 0;
};

TEST_F(Visits, AreBoundedForEachSandboxAndInAll) {
  const Pass one = pass_to_new_sandbox();
  const Pass other = pass_to_new_sandbox();
  std::optional<Visit> first = must(run(ports.visit(one)));
  const Visit second = must(run(ports.visit(one)));
  EXPECT_THAT(run(ports.visit(one)), FailsWith(Code::kExhausted, "has 2 connections"));
  const Visit third = must(run(ports.visit(other)));
  EXPECT_THAT(run(ports.visit(other)), FailsWith(Code::kExhausted, "the server has 3"));
  first.reset();
  EXPECT_TRUE(run(ports.visit(other)));
}

TEST_F(Visits, OfStrangersLeaveRoomForTheHoldersOfTokens) {
  Pass pass = pass_to_new_sandbox();
  const Visit first = must(run(ports.visit(pass)));
  const Visit second = must(run(ports.visit(pass)));
  pass.needs = Visibility::kPrivate;
  const Visit third = must(run(ports.visit(pass)));
  EXPECT_THAT(ports.count(pass.sandbox->ref().id), FailsWith(Code::kExhausted, "has 3 connections"));
}

TEST_F(Visits, KeepTheirSandboxAwakeAndWakeIt) {
  const Pass pass = pass_to_new_sandbox();
  std::optional<Visit> visit = must(run(ports.visit(pass)));
  advance(1h);
  EXPECT_TRUE(visit->check());
  visit.reset();
  advance(60s);
  EXPECT_EQ(pass.sandbox->state(), SandboxState::kSuspended);
  EXPECT_TRUE(run(ports.visit(pass)));
}

TEST_F(Visits, ToAClosedPortWakeNothing) {
  const Pass pass = pass_to_new_sandbox();
  advance(60s);
  close(pass);
  EXPECT_THAT(run(ports.visit(pass)), FailsWith(Code::kForbidden, "no longer open"));
  EXPECT_EQ(pass.sandbox->state(), SandboxState::kSuspended);
  EXPECT_EQ(dials, 0);
}

TEST_F(Visits, AreRefusedIfTheirPortClosesWhileTheyWait) {
  const Pass pass = pass_to_new_sandbox();
  node.dial_gate.shut();
  const auto visit = begin(ports.visit(pass));
  close(pass);
  node.dial_gate.open();
  settle();
  EXPECT_THAT(visit->value(), FailsWith(Code::kForbidden, "no longer open"));
}

}  // namespace
}  // namespace airlock::session
