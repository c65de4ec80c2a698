#include "session/test_rig.h"

namespace airlock::session {
namespace {

using Tokens = OneSandbox;

TEST_F(Tokens, EachOpensOnlyItsOwnDoorOfItsOwnSandbox) {
  Access& access = sessions->access();
  const SandboxId child = fork(sandbox).children.at(0).sandbox;
  const std::string token = access.sandbox_token(sandbox);
  EXPECT_TRUE(access.is_sandbox_token(sandbox, token));
  EXPECT_TRUE(access.is_traffic_token(sandbox, access.traffic_token(sandbox)));
  EXPECT_FALSE(access.is_sandbox_token(child, token));
  EXPECT_FALSE(access.is_sandbox_token(sandbox, ""));
  EXPECT_FALSE(
      access.is_sandbox_token(sandbox, access.traffic_token(sandbox).replace(0, 4, kSandboxTokenPrefix)));

  const auto is_ours = [&](std::string_view candidate) { return candidate == token; };
  EXPECT_EQ(access.find_by_token(is_ours)->ref().id, sandbox);
  remove(sandbox);
  EXPECT_EQ(access.find_by_token(is_ours), nullptr);
}

// Clients keep a token for as long as its sandbox lasts, through any upgrade.
TEST_F(Tokens, AreDerivedAsTheyAlwaysWere) {
  EXPECT_EQ(sessions->access().sandbox_token({}),
            "sbt_224d564406d794fac82df9dcb8202647012841f34cbadc29d55e157d7aa21bfe");
}

}  // namespace
}  // namespace airlock::session
