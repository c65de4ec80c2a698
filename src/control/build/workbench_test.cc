#include "control/build/workbench.h"

#include "control/test_network_rig.h"

namespace airlock::control {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct Builders : NetworkRig {
  void TearDown() override {
    builder.reset();
    loop.run(chores.join());
    NetworkRig::TearDown();
  }

  Task<Result<std::unique_ptr<Workbench>>> opening() {
    Room room{sandboxes().fleet(), ours, kDefaultResources, 1};
    co_return co_await Workbench::open(sandboxes().fleet(), chores, ours, room, FromTemplate{});
  }

  void open_with(const egress::Document& policy, std::vector<egress::Credential> credentials = {}) {
    builder = must(run(opening()));
    must(run(
        builder->set_policy(must(sandboxes().fleet().grants.accept(ours, policy)), std::move(credentials))));
  }

  FakeNode::Gateway& gateway() { return node.held.gateways.at(*builder->life()); }

  TaskGroup chores{loop.executor()};
  std::unique_ptr<Workbench> builder;
};

TEST_F(Builders, BeginWithNoNetworkAndEndWithTheirLastHolder) {
  builder = must(run(opening()));
  EXPECT_TRUE(node.launches.at(0).is_builder);
  EXPECT_FALSE(gateway().grant.policy);

  auto held = builder->life();
  builder.reset();
  settle();
  EXPECT_EQ(node.held.lives.size(), 1);
  held.reset();
  settle();
  EXPECT_THAT(node.held.lives, IsEmpty());
  EXPECT_THAT(sandboxes().fleet().builders, IsEmpty());
}

TEST_F(Builders, FollowTheCeilingAndTheSecretsWhileTheyRun) {
  put("TOKEN", "one");
  open_with(sending("TOKEN@first.example"));
  put("TOKEN", "two");
  EXPECT_EQ(gateway().grant.credentials.at(0).value, "Bearer two");
  must(run(networks().set_ceiling(ours, second)));
  EXPECT_EQ(gateway().grant.ceiling, egress::compile(second));
  must(run(networks().set_ceiling(theirs, third)));
  EXPECT_EQ(gateway().grant.ceiling, egress::compile(second));
}

TEST_F(Builders, LoseALoginWithThePolicyThatItCameWith) {
  open_with(first, {{.host = egress::Hostname::parse("first.example").value(), .value = "Basic x"}});
  EXPECT_EQ(gateway().grant.credentials.size(), 1);
  must(run(builder->set_policy(must(sandboxes().fleet().grants.accept(ours, first)))));
  EXPECT_THAT(gateway().grant.credentials, IsEmpty());
}

TEST_F(Builders, SayWhatWasRefusedOnceAndBriefly) {
  open_with(first);
  const egress::Decision refused{.host = "a.example", .port = 443, .rule = "default"};
  gateway().decisions = {
      refused, {.outcome = egress::Decision::Outcome::kAllowed, .host = "b.example"}, refused};
  EXPECT_THAT(run(builder->take_refusals()), ElementsAre("a.example:443 was refused (default)"));

  for (uint16_t port = 1; port < 100; ++port)
    gateway().decisions.push_back({.host = "a.example", .port = port});
  EXPECT_EQ(run(builder->take_refusals()).size(), 8);
}

}  // namespace
}  // namespace airlock::control
