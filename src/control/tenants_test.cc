// Tenants, their quotas and their keys.
#include <random>

#include "control/supervisor.h"
#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum OperationKind;
using enum Quota;

struct Quotas : Rig {
  void limit(QuotaChange change) { must(run(control->tenants().change_quotas(ours, std::move(change)))); }
  Amounts used() { return must(run(control->tenants().get(ours))).used; }

  // Of kDefaultResources.
  static Amounts amounts_of(int64_t sandboxes, int64_t vms, int64_t stored = 0) {
    return {{kSandboxes, sandboxes},
            {kVcpu, 2 * vms},
            {kMemoryMib, 1024 * vms},
            {kDiskMib, 10240 * sandboxes},
            {kStoredBytes, stored}};
  }
};

TEST_F(Quotas, EachLetsExactlyItsShareOfConcurrentCreatesThrough) {
  for (const Quota quota : {kSandboxes, kVcpu, kMemoryMib, kDiskMib}) {
    SCOPED_TRACE(name_of(quota));
    limit({{quota, amounts_of(3, 3).at(quota)}});
    std::vector<Pending<Result<Operation>>> creates(8);
    for (auto& pending : creates) {
      pending = std::make_shared<std::optional<Result<Operation>>>();
      calls.spawn(keep(pending, creating()));
    }
    run(calls.join());
    EXPECT_EQ(
        std::ranges::count_if(creates, [](const auto& pending) { return pending->value().has_value(); }), 3);
    EXPECT_THAT(run(creating()), FailsWith(Code::kExhausted, std::string{name_of(quota)}));
    EXPECT_TRUE(run(sandboxes().create(theirs, {.template_ref = "base"}, {})));
    for (const Sandbox& sandbox : all()) remove(sandbox.id);
    limit({{quota, std::nullopt}});
  }
}

TEST_F(Quotas, ThoseThatWaitForRoomOnTheMachineCount) {
  const SandboxSpec large{.template_ref = "base", .resources = {.memory_mib = 8192}};
  for (int i = 0; i < 16; ++i) must(run(sandboxes().create(theirs, large, {})));
  limit({{kSandboxes, 1}});
  const auto waiting = begin(creating(large));
  ASSERT_FALSE(*waiting);
  EXPECT_THAT(run(creating()), FailsWith(Code::kExhausted, "sandboxes"));
  advance(options.admission.wait);
  EXPECT_THAT(waiting->value(), FailsWith(Code::kNoCapacity, "no room"));
  EXPECT_EQ(used(), amounts_of(0, 0));
}

TEST_F(Quotas, AForkGetsAllItsChildrenOrNoneAndAReplayIsNotCountedAgain) {
  const Operation first = create({}, key("a"));
  limit({{kSandboxes, 3}});
  EXPECT_THAT(run(sandboxes().fork(ours, first.sandbox, {.count = 3}, {})),
              FailsWith(Code::kExhausted, "needs 3 more"));
  EXPECT_EQ(fork(first.sandbox, {.count = 2}).children.size(), 2);
  EXPECT_EQ(create({}, key("a")).id, first.id);
}

TEST_F(Quotas, EveryWayToAVmNeedsRoomAndASleeperTakesNone) {
  const SandboxId asleep = create_in(SandboxState::kSuspended);
  const SandboxId stopped = create_in(SandboxState::kStopped);
  limit({{kVcpu, 2}});
  const SandboxId running = create().sandbox;
  for (const Operation& refused : {submit(asleep, kWake), submit(asleep, kStart), submit(stopped, kStart)}) {
    EXPECT_TRUE(refused.was_over_quota) << refused.error;
  }
  const auto use = run(must(sandboxes().find(ours, asleep))->use(Use::kCommand));
  EXPECT_TRUE(!use && is_quota_exceeded(use.error()));
  EXPECT_EQ(get(asleep).state, SandboxState::kSuspended);
  perform(running, kSuspend);
  perform(asleep, kWake);
}

TEST_F(Quotas, AFullStoreRefusesAllThatWouldAddToItButASuspend) {
  const SandboxId id = create().sandbox;
  limit({{kStoredBytes, 200}});
  perform(id, kCheckpoint);
  const SnapshotId second = perform(id, kCheckpoint).snapshot.value();
  EXPECT_TRUE(submit(id, kCheckpoint).was_over_quota);
  EXPECT_THAT(run(creating()), FailsWith(Code::kExhausted, "stored_bytes"));
  EXPECT_THAT(run(sandboxes().fork(ours, id, {}, {})), FailsWith(Code::kExhausted, "stored_bytes"));
  perform(id, kSuspend);
  perform(id, kWake);

  remove(id);
  must(run(control->snapshots().remove(ours, second)));
  advance(1s);
  EXPECT_TRUE(run(creating()));
}

TEST_F(Quotas, WhatIsCountedIsWhatIsThereAfterAnyOperationsAndCrashes) {
  limit({{kSandboxes, 4}, {kVcpu, 6}});
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
  constexpr std::array kKinds{kPause, kWake, kSuspend, kStop, kStart, kDelete};
  for (int step = 0; step < 60; ++step) {
    const std::vector<Sandbox> before = all();
    const size_t choice = random() % 10;
    if (before.empty() || choice == 6 || choice == 7) {
      std::ignore = run(creating());
    } else if (const SandboxId id = before[random() % before.size()].id; choice < kKinds.size()) {
      submit(id, kKinds.at(choice));
    } else if (choice == 8) {
      std::ignore = run(sandboxes().fork(ours, id, {}, {}));
    } else {
      crash_and_start();
    }
    advance(1s);
    const std::vector<Sandbox> after = all();
    const auto vms = std::ranges::count_if(after, has_vm, &Sandbox::state);
    ASSERT_EQ(used(), amounts_of(std::ssize(after), vms, 100 * std::ssize(node.held.snapshots))) << step;
    ASSERT_TRUE(after.size() <= 4 && vms <= 3) << step;
  }
}

TEST_F(Quotas, OneSecondsRequestsMayComeAtOnceAndThenOnlyAtTheRate) {
  limit({{kRequestsPerSecond, 10}});
  const auto passing = [&] {
    int passed = 0;
    for (int i = 0; i < 50; ++i) passed += control->tenants().count_request(ours) ? 1 : 0;
    return passed;
  };
  EXPECT_EQ(passing(), 10);
  clock.advance(99ms);
  EXPECT_EQ(passing(), 0);
  clock.advance(1ms);
  EXPECT_EQ(passing(), 1);
  clock.advance(1h);
  EXPECT_EQ(passing(), 10);
  clock.advance(-1h);
  EXPECT_EQ(passing(), 0);
  clock.advance(1s);
  EXPECT_EQ(passing(), 10);
}

TEST_F(Quotas, AFloodsRefusalsTakeTurnsButNoneWaitsLong) {
  Tenants& tenants = control->tenants();
  for (int place = 1; place <= 50; ++place) EXPECT_EQ(tenants.pace_refusal(ours), place * kRefusalInterval);
  std::set<Duration> scattered;
  for (int place = 0; place < 200; ++place) scattered.insert(tenants.pace_refusal(ours));
  EXPECT_GT(scattered.size(), 50);
  EXPECT_GT(*scattered.begin(), kLongestRefusal / 2);
  EXPECT_LE(*scattered.rbegin(), kLongestRefusal);
  EXPECT_EQ(tenants.pace_refusal(theirs), kRefusalInterval);
  clock.advance(kLongestRefusal);
  EXPECT_EQ(tenants.pace_refusal(ours), kRefusalInterval);
}

TEST_F(Quotas, ABuildersDiskAndVmCountButItIsNoSandbox) {
  limit({{kSandboxes, 0}, {kDiskMib, 10240}});
  const auto admit = [&] {
    return run(sandboxes().fleet().admit(ours, Fleet::Purpose::kBuilder, kDefaultResources, 1, clock.now()));
  };
  const auto held = must(admit());
  EXPECT_EQ(used().at(kVcpu), 2);
  EXPECT_THAT(admit(), FailsWith(Code::kExhausted, "disk_mib"));
}

TEST_F(Quotas, ATenantGetsHalfOfTheSeatsThatTheOthersLeave) {
  const auto take_all = [&](const TenantId& tenant) {
    std::vector<Tenants::Claim> seats;
    for (size_t tries = 0; tries < kSharedSeats; ++tries) {
      if (auto seat = control->tenants().take_seat(tenant)) seats.push_back(*std::move(seat));
    }
    return seats;
  };
  const auto first = take_all(ours);
  EXPECT_EQ(first.size(), kSharedSeats / 2);
  for (int round = 0; round < 2; ++round) EXPECT_EQ(take_all(theirs).size(), kSharedSeats / 4);
}

TEST_F(Quotas, ATenantNeedsANewPlainNameAndLimitsInRange) {
  Tenants& tenants = control->tenants();
  for (const std::string& name :
       {std::string{}, std::string{"-a"}, std::string{"A"}, std::string{"a\"b"}, std::string(64, 'a')}) {
    EXPECT_THAT(run(tenants.create({name}, {})), FailsWith(Code::kInvalid, "name")) << name;
  }
  EXPECT_TRUE(run(tenants.create({std::string(63, 'a')}, {})));
  EXPECT_THAT(run(tenants.create(theirs, {})), FailsWith(Code::kAlreadyExists, "already"));
  EXPECT_THAT(run(tenants.change_quotas(ours, {{kRequestsPerSecond, 0}})),
              FailsWith(Code::kInvalid, "requests"));
  const auto first = must(run(tenants.list({.limit = 2})));
  EXPECT_EQ(must(run(tenants.list({.cursor = first.next_cursor}))).items.at(0).id, theirs);
}

struct ApiKeys : Rig {
  Keys& keys() { return control->keys(); }
  Keys::Issued issue(std::optional<Duration> lifetime = {}, std::optional<ApiKey> maker = {}) {
    return must(run(keys().create(theirs, {.name = "a", .lifetime = lifetime}, std::move(maker))));
  }
};

TEST_F(ApiKeys, HaveTwoSpellingsAndAreStoredOnlyAsHashes) {
  const auto [issued, secret] = issue();
  const std::string hex = secret.substr(4);
  restart();
  EXPECT_EQ(e2b_spelling(secret), "e2b_" + hex);
  for (const std::string& right : {secret, "e2b_" + hex}) EXPECT_EQ(must(keys().authenticate(right)), issued);
  for (const std::string& wrong :
       {std::string{}, hex, secret + "0", "e2b_" + secret, "alk_" + std::string(64, '0')}) {
    EXPECT_THAT(keys().authenticate(wrong), FailsWith(Code::kUnauthenticated, "not valid"));
  }
  EXPECT_THAT(stored_bytes(), Not(HasSubstr(hex)));
}

TEST_F(ApiKeys, ANewFirstKeyRetiresTheOldOneAndNoOtherAndNothingElseDoes) {
  const std::string issued = issue().secret;
  const std::string first = "alk_" + std::string(64, '1');
  const std::string second = "alk_" + std::string(64, '2');
  for (const std::string& secret : {first, second, second}) must(run(keys().set_first(secret)));
  EXPECT_THAT(run(keys().set_first("weak")), FailsWith(Code::kInvalid, "64 hex digits"));
  EXPECT_THAT(run(keys().set_first(issued)), FailsWith(Code::kConflict, "was issued"));
  EXPECT_THAT(run(keys().revoke(ours, must(keys().authenticate(second)).id)),
              FailsWith(Code::kConflict, "first key"));
  for (int round = 0; round < 2; ++round, restart()) {
    EXPECT_FALSE(keys().authenticate(first));
    EXPECT_EQ(must(keys().authenticate(second)).rank(), Role::kOperator);
    EXPECT_TRUE(keys().authenticate(issued));
  }
}

TEST_F(ApiKeys, OneEndsAtItsExpiryOrItsRevocationAndIsForgottenAMonthLater) {
  const auto expiring = issue(1h);
  const auto revoked = issue();
  EXPECT_THAT(run(keys().revoke(ours, revoked.key.id)), FailsWith(Code::kNotFound, "no key"));
  must(run(keys().revoke(theirs, revoked.key.id)));
  crash_and_start();
  EXPECT_THAT(keys().authenticate(revoked.secret), FailsWith(Code::kUnauthenticated, "revoked"));
  advance(1h - 1ns);
  EXPECT_TRUE(keys().authenticate(expiring.secret));
  advance(1ns);
  EXPECT_THAT(keys().authenticate(expiring.secret), FailsWith(Code::kUnauthenticated, "expired"));
  advance(29 * 24h);
  EXPECT_EQ(must(run(keys().list(theirs, {}))).items.size(), 2);
  advance(24h);
  EXPECT_EQ(must(run(keys().list(theirs, {}))).items.size(), 0);
}

TEST_F(ApiKeys, NoneOutlivesItsMaker) {
  const ApiKey maker = issue(1h).key;
  EXPECT_EQ(issue({}, maker).key.expires_at, maker.expires_at);
  EXPECT_EQ(issue(1h, maker).key.created_by, maker.id);
  EXPECT_THAT(run(keys().create(theirs, {.name = "a", .lifetime = 1h + 1s}, maker)),
              FailsWith(Code::kInvalid, "expires_in"));
}

TEST_F(ApiKeys, TheLastToBeHandedASandboxsTokensAreKnownAfterACrash) {
  const SandboxId id = create().sandbox;
  std::vector<KeyId> holders;
  while (holders.size() <= Supervisor::kMostHolders) {
    holders.push_back(must(run(keys().create(ours, {.name = "a"}))).key.id);
    for (const KeyId key : {holders.front(), holders.back()})
      must(sandboxes().find(ours, id))->add_holder(key);
  }
  holders.erase(holders.begin() + 1);
  crash_and_start();
  EXPECT_THAT(must(sandboxes().find(ours, id))->holders(), ::testing::UnorderedElementsAreArray(holders));
}

TEST_F(ApiKeys, OnlyThoseThatAreValidCountAndNeitherSortAddsUp) {
  const auto first = issue();
  for (const char* end : {"NULL", "1"}) {
    must(database().execute(
        fmt::format("WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
                    "INSERT INTO api_keys (hash, id, tenant, origin, created_at, revoked_at) "
                    "SELECT '{0}' || i, '{0}' || i, 'theirs', 'issued', i, {0} * ? FROM n",
                    end),
        {kMostKeys, clock.now()}));
  }
  EXPECT_THAT(run(keys().create(theirs, {.name = "a"})), FailsWith(Code::kConflict, "revoke some"));
  KeyId last = first.key.id;
  for (int round = 0; round < 3; ++round) {
    must(run(keys().revoke(theirs, last)));
    last = issue().key.id;
  }
  EXPECT_EQ(rows_in("api_keys"), 2 * kMostKeys);
}

using Records = Rig;

TEST_F(Records, EventsAndAuditEntriesGoWhenTheirTimeIsUpAndTheirNumbersAreNotGivenAgain) {
  create({.lifecycle = {.idle = IdlePolicy{}}});
  control->audit_log().record({.tenant = ours, .time = clock.now()});
  advance(7 * 24h - 1min);
  EXPECT_EQ(rows_in("events"), 2);
  advance(1min);
  EXPECT_EQ(rows_in("events"), 0);
  advance(83 * 24h - 1min);
  EXPECT_EQ(rows_in("audit_log"), 1);
  advance(1min);
  EXPECT_EQ(rows_in("audit_log"), 0);
  create();
  EXPECT_EQ(must(run(control->events().read(ours, {}, 0))).items.at(0).seq, 3);
}

}  // namespace
}  // namespace airlock::control
