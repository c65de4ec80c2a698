#include "base/crypto.h"
#include "control/sealing.h"
#include "control/test_network_rig.h"

namespace airlock::control {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using enum OperationKind;
using enum SandboxState;

TEST(Sealing, AValueOpensOnlyUnderItsOwnKeyTenantIdAndVersionAndUnchanged) {
  const std::string key(32, 'k');
  const TenantId tenant{"ours"};
  const SecretRecord record{.id = Uuid::random(), .name = "TOKEN"};
  const std::string sealed = must(seal(key, tenant, record, "the value"));
  EXPECT_EQ(must(unseal(key, tenant, record, sealed)), "the value");
  EXPECT_NE(must(seal(key, tenant, record, "the value")), sealed);

  EXPECT_THAT(unseal(std::string(32, 'x'), tenant, record, sealed),
              FailsWith(Code::kUnavailable, "master key"));
  EXPECT_FALSE(unseal(key, {"theirs"}, record, sealed));
  EXPECT_FALSE(unseal(key, tenant, {.id = Uuid::random()}, sealed));
  EXPECT_FALSE(unseal(key, tenant, {.id = record.id, .version = 2}, sealed));
  for (size_t at = 0; at < sealed.size(); ++at) {
    std::string changed = sealed;
    changed[at] ^= 1;
    EXPECT_FALSE(unseal(key, tenant, record, changed));
    EXPECT_FALSE(unseal(key, tenant, record, sealed.substr(0, at)));
  }
  EXPECT_THAT(seal("", tenant, record, "the value"), FailsWith(Code::kInternal, "master key"));
}

struct Secrecy : NetworkRig {
  Result<> erase(std::string name) { return run(secrets().remove(ours, std::move(name))); }

  void restart_under(char key_byte) {
    crash();
    options.master_key.assign(32, key_byte);
    start();
  }

  const egress::Document sender = sending("TOKEN@first.example");
  const SandboxSpec spec{.network_policy = sender};
};

TEST_F(Secrecy, ARotationKeepsTheIdAndRaisesTheVersion) {
  const SecretRecord made = put("TOKEN", "one value");
  advance(1s);
  const SecretRecord rotated = put("TOKEN", "another value");
  EXPECT_EQ(made.version, 1U);
  EXPECT_EQ(rotated, (SecretRecord{made.id, "TOKEN", 2, made.created_at, made.created_at + 1s, {}}));
  restart();
  EXPECT_EQ(must(run(secrets().get(ours, "TOKEN"))), rotated);
  must(erase("TOKEN"));
  restart();
  EXPECT_THAT(erase("TOKEN"), FailsWith(Code::kNotFound, "TOKEN"));
}

TEST_F(Secrecy, NoFormOfAValueIsEverStored) {
  put("TOKEN", "the-first-value");
  remove(create(spec, key("k")).sandbox);
  put("TOKEN", "the-second-value");
  const std::string stored = stored_bytes();
  ASSERT_TRUE(stored.contains("TOKEN"));
  for (const std::string value : {"the-first-value", "the-second-value"}) {
    for (const std::string& form : {value, to_hex(value), to_base64(value), sha256(value)})
      EXPECT_FALSE(stored.contains(form)) << form;
  }
}

TEST_F(Secrecy, ABadNameOrValueIsRefusedWithoutBeingShown) {
  EXPECT_THAT(run(secrets().put(ours, "a/b", "value")), FailsWith(Code::kInvalid, "name"));
  const auto refused = run(secrets().put(ours, "TOKEN", "hunter2\r\nhost: other"));
  ASSERT_THAT(refused, FailsWith(Code::kInvalid, "value"));
  EXPECT_THAT(refused.error().message, Not(HasSubstr("hunter2")));
}

TEST_F(Secrecy, ATenantHasUpToTheLimitAndPagesThroughThem) {
  put("TOKEN", "the value");
  must(database().execute(
      "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) INSERT INTO secrets "
      "(tenant, name, id, version, sealed, created_at, updated_at) "
      ""
      "SELECT tenant, 's' || i, (10000000 + i) || substr(id, 9), 1, sealed, 0, 0 FROM secrets, n",
      {kMostSecrets - 2}));
  restart();
  put("LAST", "the value");
  EXPECT_THAT(run(secrets().put(ours, "MORE", "the value")), FailsWith(Code::kConflict, "delete some"));
  put("LAST", "another value");
  must(run(secrets().put(theirs, "MORE", "the value")));

  const auto front = must(run(secrets().list(ours, {.limit = kMostSecrets / 2})));
  const auto back = must(run(secrets().list(ours, {.limit = kMostSecrets / 2, .cursor = front.next_cursor})));
  EXPECT_EQ(front.items.size() + back.items.size(), kMostSecrets);
  EXPECT_LT(front.items.back().name, back.items.front().name);
  EXPECT_FALSE(back.next_cursor);
  EXPECT_THAT(run(secrets().list(ours, {.cursor = "made up"})), FailsWith(Code::kInvalid, "cursor"));
}

TEST_F(Secrecy, APolicyCannotNameOneThatIsMissingOrAnotherTenants) {
  egress::Document by_id = sender;
  by_id.credential_rules[0].bindings[0] = {
      .header = "Authorization", .secret = must(run(secrets().put(theirs, "TOKEN", "their value"))).id};
  const SandboxId id = create().sandbox;
  for (const egress::Document& policy : {sender, by_id}) {
    const auto names_the_rule = FailsWith(Code::kInvalid, "network_policy.network_credential_rules[0]");
    EXPECT_THAT(run(creating({.network_policy = policy})), names_the_rule);
    EXPECT_THAT(run(sandboxes().fork(ours, id, {.network_policy = policy}, {})), names_the_rule);
    EXPECT_THAT(run(setting(id, policy)), names_the_rule);
  }
  EXPECT_EQ(rows_in("sandboxes"), 1);
  EXPECT_THAT(run(secrets().get(ours, "TOKEN")), FailsWith(Code::kNotFound, "TOKEN"));
  EXPECT_THAT(erase("TOKEN"), FailsWith(Code::kNotFound, "TOKEN"));
}

TEST_F(Secrecy, ARotationIsInForceBeforeItIsAnsweredAndHoldsInLaterVms) {
  egress::Document by_id = sender;
  by_id.credential_rules[0].bindings[0] = {.header = "X-Key", .secret = put("TOKEN", "old value").id};
  const SandboxId running = create_with(by_id);
  const SandboxId asleep = create_with(sender, kSuspended);
  node.create_gate.shut();
  const SandboxId newborn = create(spec).sandbox;
  const auto rotation = begin(secrets().put(ours, "TOKEN", "new value"));
  EXPECT_FALSE(*rotation);
  EXPECT_EQ(header_of(running), "new value");
  node.create_gate.open();
  perform(asleep, kWake);
  EXPECT_TRUE(rotation->value());
  EXPECT_EQ(header_of(newborn), "Bearer new value");
  EXPECT_EQ(header_of(asleep), "Bearer new value");
}

TEST_F(Secrecy, RotationsThatRaceOrAreAbandonedEndWithTheLast) {
  put("TOKEN", "first value");
  const SandboxId id = create_with(sender);
  node.grant_gate.shut();
  begin(secrets().put(ours, "TOKEN", "second value"));
  abandon(secrets().put(ours, "TOKEN", "third value"));
  node.grant_gate.open();
  settle();
  EXPECT_EQ(header_of(id), "Bearer third value");
  EXPECT_EQ(must(run(secrets().get(ours, "TOKEN"))).version, 3U);
}

TEST_F(Secrecy, OneInUseCannotBeRemovedUntilItsLastUserLetsGo) {
  put("TOKEN", "the value");
  const SandboxId id = create_with(sender, kSuspended);
  const SandboxId child = fork(id).children.at(0).sandbox;
  must(run(setting(id, first)));
  EXPECT_THAT(erase("TOKEN"), FailsWith(Code::kConflict, child.text()));
  restart();
  EXPECT_THAT(erase("TOKEN"), FailsWith(Code::kConflict, child.text()));
  const auto lingering = must(sandboxes().find(ours, child));
  remove(child);
  must(erase("TOKEN"));
}

TEST_F(Secrecy, ARemovalIsNotAnsweredWhileAGatewayHasItAndHoldsUpNoOtherWrite) {
  put("TOKEN", "the value");
  const SandboxId id = create_with(sender);
  node.grant_gate.shut();
  begin(setting(id, first));
  const auto removal = begin(secrets().remove(ours, "TOKEN"));
  ASSERT_EQ(header_of(id), "Bearer the value");
  EXPECT_FALSE(*removal);
  begin(secrets().put(ours, "OTHER", "another value"));
  EXPECT_TRUE(run(secrets().get(ours, "OTHER")));
  node.grant_gate.open();
  settle();
  EXPECT_TRUE(removal->value());
  EXPECT_EQ(node.grant(id), grant_of(first));
}

TEST_F(Secrecy, OneThatAForkWillNeedCannotBeRemoved) {
  put("TOKEN", "the value");
  const SandboxId id = create().sandbox;
  node.capture_gate.shut();
  fork(id, {.network_policy = sender});
  EXPECT_THAT(erase("TOKEN"), FailsWith(Code::kConflict, "under way"));
  node.errors["capture"] = {.message = "broke"};
  node.capture_gate.open();
  settle();
  must(erase("TOKEN"));
}

TEST_F(Secrecy, OfARemovalAndACreateThatRaceExactlyOneSucceeds) {
  for (const bool removal_is_first : {true, false}) {
    put("TOKEN", "the value");
    const auto removal = std::make_shared<std::optional<Result<>>>();
    const auto creation = std::make_shared<std::optional<Result<Operation>>>();
    if (removal_is_first) calls.spawn(keep(removal, secrets().remove(ours, "TOKEN")));
    calls.spawn(keep(creation, creating(spec)));
    if (!removal_is_first) calls.spawn(keep(removal, secrets().remove(ours, "TOKEN")));
    settle();
    EXPECT_NE(removal->value().has_value(), creation->value().has_value());
  }
}

TEST_F(Secrecy, AReplayStandsAfterItsSecretIsGone) {
  put("TOKEN", "the value");
  const SandboxId id = create(spec, key("create")).sandbox;
  must(run(setting(id, sender, key("update"))));
  must(run(setting(id, first)));
  must(erase("TOKEN"));
  EXPECT_EQ(create(spec, key("create")).sandbox, id);
  must(run(setting(id, sender, key("update"))));
  EXPECT_EQ(node.grant(id), grant_of(first));
}

TEST_F(Secrecy, UnderAWrongMasterKeyNothingRunsWithoutItsCredentialUntilItIsSetAgain) {
  put("TOKEN", "the value");
  const SandboxId running = create_with(sender);
  const SandboxId asleep = create_with(sender, kSuspended);
  restart_under('x');
  EXPECT_EQ(node.grant(running), egress::Grant{});
  node.decide(running, {.host = "first.example", .rule = "no policy"});
  EXPECT_THAT(must(run(networks().read_log(ours, running, 0, 0))).items.at(0).decision.detail,
              HasSubstr("master key"));
  EXPECT_THAT(submit(asleep, kWake).error, AllOf(HasSubstr("master key"), Not(HasSubstr("disk alone"))));
  EXPECT_EQ(get(asleep).state, kSuspended);
  EXPECT_THAT(run(creating(spec)), FailsWith(Code::kUnavailable, "master key"));

  put("TOKEN", "new value");
  perform(asleep, kWake);
  EXPECT_EQ(header_of(running), "Bearer new value");
  EXPECT_EQ(header_of(asleep), "Bearer new value");
}

}  // namespace
}  // namespace airlock::control
