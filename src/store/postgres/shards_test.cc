#include "store/audit.h"
#include "store/builds.h"
#include "store/housekeeping.h"
#include "store/keys.h"
#include "store/layers.h"
#include "store/operations.h"
#include "store/policies.h"
#include "store/postgres/test_rig.h"
#include "store/sandboxes.h"
#include "store/secrets.h"
#include "store/snapshots.h"
#include "store/stock.h"

namespace airlock::store {
namespace {

using ::testing::Each;
using ::testing::SizeIs;
using Shards = InPostgres;

TEST_F(Shards, TheProgramAndTheDatabaseAgreeOnATenants) {
  EXPECT_EQ(shard_of({"abc"}), 0xba % kShards);
  EXPECT_EQ(number_from(*db, "SELECT count(*) FROM shards"), kShards);
  Database own = schema->connect(take_shard(*db, 5));
  const std::string sql = "SELECT count(*) FROM (SELECT ? AS tenant) t WHERE " + is_in_shard(own);
  for (int shard = 0; shard < kShards; ++shard)
    EXPECT_EQ(number_from(own, sql, {tenant_in(shard).name}), shard == 5);
}

TEST_F(Shards, AnOwnerThatWasReplacedCommitsNothingAndThenReadsNothing) {
  const auto old = take(3);
  const auto neighbour = take(4);
  must(loop.run(old->write(Survives::kCrash, adding("a"))));
  const auto next = take(3);
  EXPECT_THAT(loop.run(old->write(Survives::kCrash, adding("b"))),
              FailsWith(Code::kUnavailable, "changing hands"));
  EXPECT_TRUE(old->is_stale());
  EXPECT_THAT(loop.run(old->read(&read_all_tenants)), FailsWith(Code::kUnavailable, "changing hands"));
  EXPECT_EQ(tenants(), 1);
  must(loop.run(next->write(Survives::kCrash, adding("b"))));
  must(loop.run(neighbour->write(Survives::kCrash, adding("c"))));
}

TEST_F(Shards, TheEpochAloneFences) {
  const Tenure tenure = take_shard(*db, 3);
  Database old = schema->connect(tenure);
  take_shard(*db, 3);
  EXPECT_THAT(old.transact(Survives::kCrash, adding("a")), FailsWith(Code::kUnavailable, "changing hands"));
  EXPECT_THAT(Database::connect(schema->url(), tenure), FailsWith(Code::kUnavailable, "no longer"));
  EXPECT_EQ(tenants(), 0);
}

TEST_F(Shards, ATransactionThatIsUnderWayHoldsUpTheTaking) {
  must(db->run_script("SET lock_timeout = '1ms'"));
  must(schema->connect(take_shard(*db, 3)).transact(Survives::kCrash, [&](Database& inside) {
    EXPECT_THAT(must(read_all_tenants(inside)), SizeIs(0));
    EXPECT_THAT(db->execute("UPDATE shards SET epoch = epoch + 1"),
                FailsWith(Code::kUnavailable, "lock timeout"));
    return adding("a")(inside);
  }));
}

TEST_F(Shards, ARetiredStoreCommitsNothingEvenOfTheJobUnderWay) {
  const auto store = take(3);
  const Job retiring = [&](Database& inside) -> Result<> {
    TRY(ensure_tenant(inside, {"a"}, {}));
    store->retire();
    return {};
  };
  EXPECT_THAT(loop.run(store->write(Survives::kCrash, retiring)),
              FailsWith(Code::kUnavailable, "changing hands"));
  EXPECT_EQ(tenants(), 0);
}

TEST_F(Shards, WritesThatWaitTogetherShareASyncAndFailApart) {
  const auto store = take(3);
  const int64_t before = number_from(*db, "SELECT sum(serial) FROM shards");
  const auto outcomes = write_together(loop, *store, {adding("a"), adding("a"), adding("b"), adding("b")});
  EXPECT_TRUE(outcomes[0] && outcomes[2]);
  EXPECT_THAT((std::array{outcomes[1], outcomes[3]}), Each(FailsWith(Code::kInternal, "duplicate key")));
  EXPECT_EQ(number_from(*db, "SELECT sum(serial) FROM shards"), before + 3);
  EXPECT_FALSE(store->is_stale());
}

TEST_F(Shards, WritesWhoseSyncFailsAreNotAcknowledged) {
  const auto store = take(3);
  const Job spoiling = [](Database& inside) { return inside.defer("ALTER TABLE shards RENAME TO gone"); };
  EXPECT_THAT(write_together(loop, *store, {adding("a"), spoiling}),
              Each(FailsWith(Code::kInternal, "does not exist")));
  EXPECT_TRUE(store->is_stale());
}

// One of each thing that a start reads, or that the server clears away.
void furnish(Database& db, const TenantId& tenant) {
  const Sandbox sandbox{.id = SandboxId::random(), .tenant = tenant, .metadata = {{"a", 1}}};
  const KeyId key = KeyId::random();
  const SnapshotId deleted = SnapshotId::random();
  must(ensure_tenant(db, tenant, {}));
  must(insert_sandbox(db, sandbox, {}));
  must(insert_policy(db, tenant, sandbox.id, {}));
  must(replace_ceiling(db, tenant, egress::Document{}));
  must(put_secret(db, tenant, {.record = {.id = Uuid::random(), .name = "a"}}));
  must(insert_operation(db, {.id = OperationId::random(), .tenant = tenant, .sandbox = sandbox.id}));
  must(insert_key(db, {tenant.name, {.id = key, .tenant = tenant}}));
  must(insert_holder(db, tenant, sandbox.id, key));
  must(insert_snapshot(db, {.id = SnapshotId::random(), .tenant = tenant, .sandbox = sandbox.id}));
  must(insert_layer(db, tenant, deleted));
  must(evict(db, {StockId::Kind::kLayer, tenant, deleted.text()}));
  must(put_note(db, tenant, "a", "b", {}));
  must(insert_build(db, {.id = BuildId::random(), .tenant = tenant, .state = BuildState::kWaiting}));
}

TEST_F(Shards, EachSeesAndClearsAwayOnlyItsOwn) {
  for (const int shard : {1, 2, 3}) furnish(*db, tenant_in(shard));
  Database own = schema->connect(take_shard(*db, 2));
  EXPECT_THAT(must(read_all_tenants(own)), SizeIs(3));
  EXPECT_EQ(must(read_all_sandboxes(own)).at(0).first.metadata, (Metadata{{"a", 1}}));
  EXPECT_EQ(must(read_all_sandboxes(own)).at(0).first.tenant, tenant_in(2));
  EXPECT_THAT(must(read_all_sandboxes(own)), SizeIs(1));
  EXPECT_THAT(must(read_all_policies(own)), SizeIs(1));
  EXPECT_THAT(must(read_all_ceilings(own)), SizeIs(1));
  EXPECT_THAT(must(read_all_secrets(own)), SizeIs(1));
  EXPECT_THAT(must(read_all_queues(own)), SizeIs(1));
  EXPECT_THAT(must(read_all_keys(own)), SizeIs(1));
  EXPECT_THAT(must(read_all_holders(own)), SizeIs(1));
  EXPECT_THAT(must(all_snapshot_contents(own)), SizeIs(2));
  EXPECT_THAT(must(deleted_layers(own)), SizeIs(1));
  EXPECT_THAT(must(take_stock(own)), SizeIs(1));

  EXPECT_THAT(must(find_dead_snapshots(own)), SizeIs(1));
  EXPECT_EQ(number_from(*db, "SELECT count(*) FROM snapshots WHERE state = 'creating'"), 2);
  EXPECT_THAT(must(find_dead_snapshots(*db)), SizeIs(3));
  EXPECT_THAT(must(find_dead_snapshots(own)), SizeIs(1));
  must(fail_builds(own, BuildState::kWaiting, Time::max(), "late", {}));
  EXPECT_EQ(number_from(*db, "SELECT count(*) FROM builds WHERE ended_at IS NULL"), 2);
  EXPECT_TRUE(must(sweep(own, Time{1000h}, 1h)));
  EXPECT_EQ(number_from(*db, "SELECT count(*) FROM events"), 2);
}

TEST_F(Shards, TheyWriteInEachOthersAuditLogsWithoutDeadlock) {
  constexpr int kRounds = 50;
  const auto write = [&](Tenure tenure, int other) -> Result<> {
    Database own = schema->connect(tenure);
    const std::vector<AuditEntry> entries{{.tenant = tenant_in(tenure.shard)}, {.tenant = tenant_in(other)}};
    for (int round = 0; round < kRounds; ++round) {
      TRY(own.transact(Survives::kCrash,
                       [&](Database& inside) { return append_audit_entries(inside, entries); }));
    }
    return {};
  };
  for (const int shard : {1, 2}) must(ensure_tenant(*db, tenant_in(shard), {}));
  auto first = std::async(std::launch::async, write, take_shard(*db, 1), 2);
  must(write(take_shard(*db, 2), 1));
  must(first.get());
  EXPECT_EQ(number_from(*db, "SELECT count(DISTINCT (tenant, place)) FROM audit_log"), 4 * kRounds);
}

}  // namespace
}  // namespace airlock::store
