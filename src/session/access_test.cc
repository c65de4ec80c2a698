#include "session/test_rig.h"

namespace airlock::session {
namespace {

using Tokens = OneSandbox;

TEST_F(Tokens, EachOpensOnlyItsOwnDoorOfItsOwnSandboxWhileItsKeyLasts) {
  Access& access = sessions->access();
  const KeyId holder = must(run(control->keys().create(ours, {.name = "a"}))).key.id;
  const SandboxId child = fork(sandbox).children.at(0).sandbox;
  const std::string token = access.sandbox_token(sandbox, holder);
  const std::string childs = access.sandbox_token(child, holder);
  std::string traffic = access.traffic_token(sandbox, holder);
  EXPECT_EQ(access.holder_of_sandbox_token(sandbox, token), holder);
  EXPECT_EQ(access.holder_of_traffic_token(sandbox, traffic), holder);
  EXPECT_FALSE(access.holder_of_sandbox_token(child, token));
  EXPECT_FALSE(access.holder_of_sandbox_token(sandbox, ""));
  EXPECT_FALSE(access.holder_of_sandbox_token(sandbox, traffic.replace(0, 4, kSandboxTokenPrefix)));

  const auto find = [&](std::optional<SandboxId> only, const std::string& wanted) {
    return access.find_by_token(only, [&](std::string_view candidate) { return candidate == wanted; });
  };
  EXPECT_EQ(find({}, token).value().sandbox->ref().id, sandbox);
  EXPECT_FALSE(find(child, token));
  remove(sandbox);
  EXPECT_FALSE(find({}, token));
  EXPECT_TRUE(find({}, childs));
  must(run(control->keys().revoke(ours, holder)));
  EXPECT_FALSE(find({}, childs));
  EXPECT_FALSE(access.holder_of_sandbox_token(child, childs));
}

// Clients keep a token for as long as its sandbox lasts, through any upgrade.
TEST_F(Tokens, AreDerivedAsTheyAlwaysWere) {
  EXPECT_EQ(sessions->access().sandbox_token({}, {}),
            "sbt_224d564406d794fac82df9dcb8202647012841f34cbadc29d55e157d7aa21bfe");
}

}  // namespace
}  // namespace airlock::session
