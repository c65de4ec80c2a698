// What a sandbox's life costs the database, in pages that it looks at, must not depend on how many there are.
#include "store/audit.h"
#include "store/housekeeping.h"
#include "store/idempotency.h"
#include "store/operations.h"
#include "store/postgres/test_rig.h"
#include "store/releases.h"
#include "store/sandboxes.h"
#include "store/sessions.h"
#include "store/snapshots.h"

namespace airlock::store {
namespace {

struct Growth : InPostgres {
  // With the queries that the control plane makes for it.
  void operate(Database& inside, Sandbox& sandbox, OperationKind kind, SandboxState outcome) {
    now += 1ms;
    Operation operation{.id = OperationId::random(),
                        .tenant = tenant,
                        .sandbox = sandbox.id,
                        .kind = kind,
                        .created_at = now};
    const Request request{
        .tenant = tenant, .idempotency = {{.scope = "a", .key = operation.id.text()}}, .now = now};
    must(find_replay(inside, request));
    must(get_queue(inside, tenant, sandbox.id));
    must(get_sandbox(inside, tenant, sandbox.id));
    if (kind == OperationKind::kSuspend) {
      const SnapshotId id = SnapshotId::random();
      const Snapshot snapshot{.id = id,
                              .tenant = tenant,
                              .sandbox = sandbox.id,
                              .kind = SnapshotKind::kSuspend,
                              .content = id,
                              .created_at = now};
      operation.snapshot = sandbox.snapshot = id;
      must(insert_snapshot(inside, snapshot));
      must(complete_snapshot(inside, snapshot));
    }
    must(insert_operation(inside, operation));
    must(record_replay(inside, request, operation.id.text()));
    must(append_audit_entries(inside, std::array{AuditEntry{.tenant = tenant, .time = now}}));
    operation.state = OperationState::kSucceeded;
    operation.completed_at = now;
    must(finish_operation(inside, operation));
    sandbox.state = outcome;
    must(update_sandbox_state(inside, sandbox));
    must(update_sandbox_activity(inside, tenant, sandbox.id, {}));
    must(get_operation(inside, tenant, operation.id.text()));
  }

  Sandbox create_and_suspend(Database& inside) {
    const SandboxId id = SandboxId::random();
    Sandbox sandbox{.id = id,
                    .tenant = tenant,
                    .name = id.text(),
                    .metadata = {{"id", id.text()}, {"all", true}},
                    .created_at = now};
    must(insert_sandbox(inside, sandbox, {}));
    operate(inside, sandbox, OperationKind::kCreate, SandboxState::kRunning);
    must(insert_session(inside,
                        {.id = SessionId::random(SessionKind::kProcess),
                         .tenant = tenant,
                         .sandbox = id,
                         .expires_at = now + 1h},
                        CommandSpec{}));
    operate(inside, sandbox, OperationKind::kSuspend, SandboxState::kSuspended);
    return sandbox;
  }

  std::map<std::string, int64_t> costs(Database& inside) {
    std::map<std::string, int64_t> pages;
    const auto measure = [&](const char* what, const auto& act) {
      constexpr std::string_view kPages =
          "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = "
          "current_schema()::regnamespace";
      const int64_t before = number_from(inside, kPages);
      act();
      pages[what] = number_from(inside, kPages) - before;
    };
    const auto list = [&](const SandboxFilter& filter) {
      must(list_sandboxes(inside, tenant, filter, {.limit = 5}));
    };
    Sandbox sandbox;
    measure("create and suspend", [&] { sandbox = create_and_suspend(inside); });
    measure("wake", [&] {
      must(get_snapshot_in_any_state(inside, tenant, *sandbox.snapshot));
      operate(inside, sandbox, OperationKind::kStart, SandboxState::kRunning);
    });
    measure("list", [&] { list({}); });
    measure("list by name", [&] { list({.name = sandbox.name}); });
    measure("list by rare metadata", [&] { list({.metadata = {{"id", sandbox.id.text()}}}); });
    measure("list the running", [&] { list({.resting = false}); });
    measure("list snapshots",
            [&] { must(list_snapshots(inside, tenant, {.sandbox = sandbox.id}, {.limit = 5})); });
    measure("history", [&] { must(get_history(inside, tenant, sandbox.id, 5)); });
    measure("origin", [&] { must(is_an_origin(inside, tenant, "sha256:none")); });
    measure("delete", [&] {
      must(trim_periodic_snapshots(inside, tenant, sandbox.id, 0));
      must(erase_sandbox(inside, tenant, sandbox.id));
    });
    measure("collect", [&] {
      const auto dead = must(find_dead_snapshots(inside));
      EXPECT_EQ(dead.size(), 1U);
      must(unshared_content(inside, tenant, dead.at(0).id));
      must(erase_snapshot(inside, tenant, dead.at(0).id));
    });
    measure("sweep", [&] { must(sweep(inside, now, 1h)); });
    return pages;
  }

  void add(Database& own, int count) {
    for (int i = 0; i < count; ++i) {
      must(own.transact(Survives::kCrash, [&](Database& inside) -> Result<> {
        create_and_suspend(inside);
        TRY(find_dead_snapshots(inside));
        return {};
      }));
    }
  }

  TenantId tenant = tenant_in(1);
  Time now{1000h};
};

TEST_F(Growth, NoQueryOnASandboxsWayReadsTheOthers) {
  Database own = schema->connect(take_shard(*db, 1));
  must(ensure_tenant(own, tenant, {}));
  const auto measure = [&] {
    return must(own.transact(Survives::kCrash, [&](Database& inside) {
      return Result<std::map<std::string, int64_t>>{costs(inside)};
    }));
  };
  add(own, 10);
  const auto among_few = measure();
  add(own, 600);
  const auto check = [&](const std::map<std::string, int64_t>& among_many) {
    for (const auto& [what, pages] : among_many) EXPECT_LE(pages, 3 * among_few.at(what) + 10) << what;
  };
  auto unanalysed = measure();
  // Which way to a page of a list is the shortest, only statistics can tell.
  std::erase_if(unanalysed, [](const auto& cost) { return cost.first.starts_with("list"); });
  check(unanalysed);
  must(
      db->run_script("ANALYZE sandboxes, sandbox_metadata, snapshots, operations, sessions, events, "
                     "audit_log, idempotency_keys"));
  check(measure());
}

}  // namespace
}  // namespace airlock::store
