#include "store/store.h"

#include <rapidcheck.h>

#include <set>
#include <thread>

#include "base/crypto.h"
#include "base/test_support.h"
#include "store/audit.h"
#include "store/columns.h"
#include "store/egress_log.h"
#include "store/housekeeping.h"
#include "store/keys.h"
#include "store/migrations.h"
#include "store/operations.h"
#include "store/policies.h"
#include "store/sandboxes.h"
#include "store/sessions.h"
#include "store/snapshots.h"
#include "store/tenants.h"
#include "store/test_database.h"

namespace airlock::store {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct Stored : ::testing::Test {
  Stored() {
    must(migrate(db, migrations()));
    if (!db.is_postgres()) must(db.run_script("PRAGMA synchronous = OFF"));
    for (const TenantId& tenant : {ours, theirs}) must(ensure_tenant(db, tenant, {}));
  }

  Sandbox add(Sandbox sandbox) {
    sandbox.id = SandboxId::random();
    if (sandbox.tenant.name.empty()) sandbox.tenant = ours;
    must(insert_sandbox(db, sandbox, {}));
    return sandbox;
  }

  std::vector<Sandbox> list(const SandboxFilter& filter) {
    std::vector<Sandbox> found;
    const auto ids = must(list_sandboxes(db, ours, filter, {})).items;
    std::ranges::transform(ids, std::back_inserter(found),
                           [&](SandboxId id) { return must(get_sandbox(db, ours, id)); });
    return found;
  }
  int64_t number(std::string_view sql) { return must(db.query(sql)).at(0).at(0).integer(); }

  Task<Result<std::unique_ptr<Store>>> open_store() const {
    return place.schema ? Store::connect(place.schema->url(), {}) : Store::open(place.dir / "db");
  }

  TestDatabase place;
  Database db = place.open();
  TenantId ours{"ours"};
  TenantId theirs{"theirs"};
};

TEST_F(Stored, ATransactionThatFailsLeavesNothing) {
  const auto outcome = db.transact(Survives::kCrash, [](Database& inside) -> Result<> {
    TRY(ensure_tenant(inside, {"third"}, {}));
    return fail(Code::kConflict, "no");
  });
  EXPECT_THAT(outcome, FailsWith(Code::kConflict, "no"));
  EXPECT_EQ(number("SELECT count(*) FROM tenants"), 2);
}

TEST_F(Stored, ATransactionWhoseDeferredStatementFailsLeavesNothing) {
  const auto outcome = db.transact(Survives::kCrash, [&](Database& inside) -> Result<> {
    TRY(inside.defer("INSERT INTO tenants (tenant, created_at) VALUES ('third', 0)"));
    TRY(insert_sandbox(inside, {.id = SandboxId::random(), .tenant = {"nobody"}}, {}));
    return inside.defer("INSERT INTO tenants (tenant, created_at) VALUES ('fourth', 0)");
  });
  EXPECT_THAT(outcome, FailsWith(Code::kInternal, "constraint"));
  EXPECT_EQ(number("SELECT count(*) FROM tenants"), 2);
  must(db.execute("INSERT INTO tenants (tenant, created_at) VALUES ('fourth', 0)"));
}

TEST_F(Stored, TextOfAnyBytesComesBackAndIsFound) {
  using namespace std::string_literals;
  std::vector<std::string> texts{"a\0b"s, "a",        "\xff",  "\xc3\xbf", "\xed\xa0\x80",
                                 "\x01",  "\x01\x01", "\\x00", "?'$1"};
  std::string& longest = texts.emplace_back();  // Of values, and one that does not compress.
  while (longest.size() < 1024) longest += static_cast<char>(random_bytes(1)[0] | 0x80);
  for (const std::string& text : texts) {
    const std::string key = text.substr(0, 128);
    const Sandbox sandbox = add({.name = key, .metadata = {{key, text}}, .failure = {{text, text}}});
    EXPECT_THAT(list({.name = key}), ElementsAre(sandbox));
    EXPECT_THAT(list({.metadata = {{key, text}}}), ElementsAre(sandbox));
  }
}

TEST_F(Stored, TextSortsByItsBytesAndASumIsANumber) {
  for (const char* name : {"a-c", "B", "ab", "\xc3\xa4"}) must(ensure_tenant(db, {name}, Time{1ns}));
  std::vector<std::string> names;
  for (const Row& row : must(db.query("SELECT tenant FROM tenants ORDER BY tenant")))
    names.push_back(row[0].text());
  EXPECT_THAT(names, ElementsAre("B", "a-c", "ab", "ours", "theirs", "\xc3\xa4"));
  EXPECT_EQ(number("SELECT sum(created_at) FROM tenants WHERE tenant <> '?'"), 4);
}

TEST_F(Stored, MigrationsApplyOnceAndAllOrNone) {
  std::vector<const char*> steps{migrations().begin(), migrations().end()};
  steps.insert(steps.end(), {"CREATE TABLE next (a BIGINT)", "nonsense"});
  EXPECT_THAT(migrate(db, steps), FailsWith(Code::kInternal, "syntax error"));
  steps.pop_back();
  must(migrate(db, steps));
  must(migrate(db, steps));
  EXPECT_EQ(number("SELECT max(version) FROM migrations"), std::ssize(steps));
}

TEST_F(Stored, RowsOfTheFirstSchemaKeepTheirMeaning) {
  const TestDatabase other;
  Database old = other.open();
  must(migrate(old, migrations().first(1)));
  must(ensure_tenant(old, ours, {}));
  std::map<std::string, SandboxId> ids;
  for (const char* state : {"stopped", "stopping", "deleting"}) {
    must(old.execute(
        "INSERT INTO sandboxes VALUES ('ours', ?, 1, 'a', 'base', 'sha256:a', NULL, NULL, NULL, 2, 512, "
        "100, 'qemu-kvm', ?, NULL, NULL, 1, 2, ?)",
        {(ids[state] = SandboxId::random()).text(), state, pack(Environment{{"K", "v"}})}));
  }
  const std::string created = OperationId::random().text();
  must(
      old.execute("INSERT INTO operations VALUES ('ours', ?, ?, 'create_sandbox', 'succeeded', '', 1, 2), "
                  "('ours', ?, ?, 'delete_sandbox', 'running', '', 3, NULL)",
                  {created, ids["stopped"].text(), OperationId::random().text(), ids["deleting"].text()}));
  must(migrate(old, migrations()));

  const Sandbox stopped = must(get_sandbox(old, ours, ids["stopped"]));
  EXPECT_EQ(stopped.state, SandboxState::kStopped);
  EXPECT_EQ(stopped.lifecycle, Lifecycle{});
  EXPECT_TRUE(stopped.activity.in_use);
  EXPECT_THAT(must(read_all_sandboxes(old)), testing::Contains(std::pair{stopped, Environment{{"K", "v"}}}));
  EXPECT_EQ(must(get_sandbox_state(old, ours, ids["stopping"])), SandboxState::kRunning);
  EXPECT_EQ(must(get_sandbox_state(old, ours, ids["deleting"])), SandboxState::kFailed);
  EXPECT_EQ(must(get_queue(old, ours, ids["deleting"])).at(0).kind, OperationKind::kDelete);
  EXPECT_EQ(must(get_operation(old, ours, created)).outcome, SandboxState::kRunning);
  EXPECT_EQ(must(get_operation(old, ours, created)).started_at, Time{1ns});
}

TEST_F(Stored, AFirstKeyFromBeforeRolesIsAnOperatorsAndHoldsTheTokensThatWereOut) {
  const TestDatabase other;
  Database old = other.open();
  must(migrate(old, migrations().first(1)));
  must(ensure_tenant(old, default_tenant(), {}));
  const SandboxId id = SandboxId::random();
  must(old.execute(
      "INSERT INTO sandboxes VALUES ('default', ?, 1, 'a', 'base', 'sha256:a', NULL, NULL, NULL, 2, "
      "512, 100, 'qemu-kvm', 'stopped', NULL, NULL, 1, 2, ?)",
      {id.text(), Blob{}}));
  must(old.execute("INSERT INTO api_keys VALUES (?, 'default', 'bootstrap', 1), (?, 'default', 'issued', 2)",
                   {std::string(64, 'a'), std::string(64, 'b')}));
  must(migrate(old, migrations()));
  const auto keys = must(list_keys(old, default_tenant(), {})).items;
  EXPECT_EQ(keys.at(1).rank(), Role::kOperator);
  EXPECT_NE(keys.at(0).id, keys.at(1).id);
  EXPECT_EQ(must(read_all_holders(old)).at(id), std::vector{keys.at(1).id});
}

TEST_F(Stored, AFloodOfAuditEntriesPushesOutNoneOfAnotherShelf) {
  using enum AuditShelf;
  for (const AuditShelf shelf :
       {kOfAdmins, kOfMembers, kOfMembers, kOfAdmins, kOfMembers, kOfMembers, kAdministrative}) {
    must(append_audit_entries(db, std::array{AuditEntry{.tenant = ours, .shelf = shelf}}, 2));
  }
  std::vector<uint64_t> kept;
  PageRequest page{.limit = 2};
  do {
    const auto found = must(list_audit_entries(db, ours, {}, page));
    for (const AuditEntry& entry : found.items) kept.push_back(entry.seq);
    page.cursor = found.next_cursor;
  } while (page.cursor);
  EXPECT_THAT(kept, ElementsAre(7, 6, 5, 4, 1));
}

TEST_F(Stored, AuditEntriesThatAreWrittenTogetherKeepTheirOrderInEachLog) {
  const std::vector<AuditEntry> entries{
      {.tenant = ours, .path = "a"}, {.tenant = theirs, .path = "b"}, {.tenant = ours, .path = "c"}};
  for (int round = 0; round < 2; ++round) must(append_audit_entries(db, entries));
  std::string seen;
  for (const AuditEntry& entry : must(list_audit_entries(db, ours, {}, {})).items)
    seen += fmt::format("{}{} ", entry.seq, entry.path);
  EXPECT_EQ(seen, "4c 3a 2c 1a ");
}

TEST_F(Stored, ADatabaseFromANewerProgramIsRefused) {
  must(db.run_script("INSERT INTO migrations VALUES (999)"));
  EXPECT_THAT(Loop{}.run(open_store()), FailsWith(Code::kUnsupported, "a newer Airlock wrote it"));
}

TEST_F(Stored, JobsRunOffTheLoop) {
  Loop loop;
  const auto store = must(loop.run(open_store()));
  EXPECT_NE(must(loop.run(
                store->read([](Database&) { return Result<std::thread::id>{std::this_thread::get_id()}; }))),
            std::this_thread::get_id());
}

TEST_F(Stored, ASandboxComesBackAsItWentIn) {
  const Sandbox sandbox =
      add({.generation = 7,
           .name = "'); DROP TABLE sandboxes; --",
           .template_ref = "seed:latest",
           .template_digest = "sha256:abc",
           .requested = {.memory_mib = 512},
           .resources = {2, 512, 100},
           .metadata = {{"a", "1"}, {"b", INT64_MIN}, {"c", true}, {"d", false}, {"", ""}},
           .isolation = Isolation::kFirecracker,
           .snapshot = SnapshotId::random(),
           .in_snapshot = true,
           .lifecycle = {.idle = {.wake_on_command = true,
                                  .stages = {{IdleSource::kGuest, 1500ms, IdleAction::kStop}, {.after = 1h}},
                                  .most_guest_extension = 2h},
                         .max_lifetime = 3h,
                         .checkpoints = {.every = 4h, .keep = 5},
                         .expiry = Expiry{IdleAction::kStop, 6h, Time{7ns}, 8h},
                         .retention = 9h},
           .ingress = {.otherwise = Visibility::kPrivate,
                       .ports = {{80, {Visibility::kPublic, "http", Time{8ns}, Time{9ns}}}, {65535, {}}},
                       .masked_host = "localhost:${PORT}",
                       .tls_ports = {443, 8443}},
           .activity = {Time{3ns}, Time{4ns}, Time{5ns}, Time{6ns}, true},
           .created_at = Time{1ns},
           .updated_at = Time{2ns},
           .woken_at = Time{10ns}});
  EXPECT_EQ(must(get_sandbox(db, ours, sandbox.id)), sandbox);
}

TEST_F(Stored, AnotherTenantCanNeitherSeeNorChangeASandbox) {
  const Sandbox sandbox = add({.tenant = theirs});
  EXPECT_THAT(get_sandbox(db, ours, sandbox.id), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_THAT(list({}), IsEmpty());
  const Sandbox forged{
      .id = sandbox.id, .tenant = ours, .state = SandboxState::kFailed, .lifecycle = Lifecycle::standard()};
  must(update_sandbox_state(db, forged));
  must(update_sandbox_settings(db, forged));
  must(update_sandbox_activity(db, ours, sandbox.id, {.in_use = true}));
  must(erase_sandbox(db, ours, sandbox.id));
  EXPECT_EQ(must(get_sandbox(db, theirs, sandbox.id)), sandbox);
}

TEST_F(Stored, APolicyThatCouldNotBeReadBackIsNotWritten) {
  const egress::Document unreadable{.allow = {egress::Destination{.target = egress::Wildcard{}}}};
  EXPECT_THAT(insert_policy(db, ours, add({}).id, unreadable), FailsWith(Code::kInternal, "network policy"));
  EXPECT_THAT(replace_ceiling(db, ours, unreadable), FailsWith(Code::kInternal, "network policy"));
}

TEST_F(Stored, FiltersMustAllMatchAndCompareAsText) {
  const Sandbox first = add({.name = "a", .metadata = {{"n", 3}, {"on", true}}, .created_at = Time{1s}});
  const Sandbox second = add({.name = "b", .metadata = {{"n", "3"}}, .created_at = Time{2s}});
  EXPECT_THAT(list({.metadata = {{"n", "3"}}}), ElementsAre(second, first));
  EXPECT_THAT(list({.metadata = {{"n", "3"}, {"on", "true"}}}), ElementsAre(first));
  EXPECT_THAT(list({.name = "b", .metadata = {{"n", "3"}}}), ElementsAre(second));
  EXPECT_THAT(list({.name = "%"}), IsEmpty());
  EXPECT_THAT(list({.metadata = {{"n", "' OR ''='"}}}), IsEmpty());
}

TEST_F(Stored, ATemplatesNameMatchesItsTagsAndReleasesButNoLongerName) {
  const Sandbox plain = add({.template_ref = "web", .created_at = Time{1s}});
  const Sandbox tagged = add({.template_ref = "web:v2", .created_at = Time{2s}});
  const Sandbox pinned = add({.template_ref = "web@sha256:00", .created_at = Time{3s}});
  add({.template_ref = "webs"});
  EXPECT_THAT(list({.template_ref = "web:*"}), ElementsAre(pinned, tagged, plain));
  EXPECT_THAT(list({.template_ref = "web"}), ElementsAre(plain));
  EXPECT_THAT(list({.template_ref = "web:v2"}), ElementsAre(tagged));
  EXPECT_THAT(list({.template_ref = "web:v"}), IsEmpty());
}

TEST_F(Stored, EachSandboxIsRunningRestingOrFailed) {
  using enum SandboxState;
  const Sandbox failed = add({.state = kFailed, .wakes_on_any_use = true, .created_at = Time{1s}});
  const Sandbox resting = add({.state = kSuspended, .created_at = Time{2s}});
  const Sandbox dozing = add({.state = kSuspended, .wakes_on_any_use = true, .created_at = Time{3s}});
  const Sandbox running = add({.state = kRunning, .created_at = Time{4s}});
  EXPECT_THAT(list({.resting = false, .failed = false}), ElementsAre(running, dozing));
  EXPECT_THAT(list({.running = false, .failed = false}), ElementsAre(resting));
  EXPECT_THAT(list({.running = false, .resting = false}), ElementsAre(failed));
  EXPECT_THAT(list({.running = false, .resting = false, .failed = false}), IsEmpty());
}

TEST_F(Stored, ASuspendsSnapshotDiesWhenItsLastHolderLetsGoAndNotBefore) {
  const SnapshotId id = SnapshotId::random();
  Sandbox first = add({.snapshot = id});
  const Sandbox second = add({.snapshot = id});
  const Snapshot snapshot{.id = id, .tenant = ours, .sandbox = first.id, .kind = SnapshotKind::kSuspend};
  must(insert_snapshot(db, snapshot));
  must(complete_snapshot(db, snapshot));
  EXPECT_THAT(must(find_dead_snapshots(db)), IsEmpty());
  must(erase_sandbox(db, ours, second.id));
  EXPECT_THAT(must(find_dead_snapshots(db)), IsEmpty());
  first.snapshot = SnapshotId::random();
  must(update_sandbox_state(db, first));
  EXPECT_EQ(must(find_dead_snapshots(db)).at(0).id, id);
}

TEST_F(Stored, PagingVisitsEachSandboxOnceNewestFirstWhileTheyAreDeleted) {
  EXPECT_TRUE(rc::check([&](const std::vector<uint8_t>& ages) {
    std::set<std::pair<Time, std::string>, std::greater<>> expected;
    for (const uint8_t age : ages) {
      const Sandbox sandbox = add({.created_at = Time{1s * (age % 4)}});
      expected.emplace(sandbox.created_at, sandbox.id.text());
    }
    std::vector<std::pair<Time, std::string>> seen;
    PageRequest request{.limit = *rc::gen::inRange<uint64_t>(1, 8)};
    do {
      const auto page = must(list_sandboxes(db, ours, {}, request));
      for (const SandboxId id : page.items) {
        const Sandbox sandbox = must(get_sandbox(db, ours, id));
        seen.emplace_back(sandbox.created_at, sandbox.id.text());
        must(erase_sandbox(db, ours, sandbox.id));
      }
      request.cursor = page.next_cursor;
    } while (request.cursor);
    RC_ASSERT(std::ranges::equal(seen, expected));
  }));
}

TEST_F(Stored, ACursorThatWeDidNotMakeIsRefused) {
  for (const auto& cursor :
       {std::string{}, make_cursor("sandboxes", "x y"), make_cursor("sessions", "1 a")}) {
    EXPECT_THAT(list_sandboxes(db, ours, {}, {.cursor = cursor}), FailsWith(Code::kInvalid, "cursor"));
  }
}

TEST_F(Stored, ADecisionComesBackAsItWentInToItsTenantAlone) {
  const SandboxId id = add({}).id;
  const egress::Decision decision{.time = Time{5s},
                                  .kind = egress::Decision::Kind::kHttp,
                                  .outcome = egress::Decision::Outcome::kFailed,
                                  .host = "host",
                                  .port = 65535,
                                  .method = "method",
                                  .path = "path",
                                  .rule = "rule",
                                  .detail = "detail",
                                  .count = UINT64_MAX};
  must(append_decisions(db, ours, id, {&decision, 1}));
  EXPECT_THAT(must(read_decisions(db, ours, id, 0, 10)), ElementsAre(LoggedDecision{1, decision}));
  EXPECT_THAT(must(read_decisions(db, theirs, id, 0, 10)), IsEmpty());
  EXPECT_THAT(append_decisions(db, theirs, id, {&decision, 1}), FailsWith(Code::kNotFound, "no sandbox"));
}

TEST(StoredNames, OfDecisionsAreThoseThatDatabasesAlreadyHold) {
  EXPECT_THAT(kDecisionKinds, ElementsAre("dns", "tcp", "tls", "http", "udp", "dropped"));
  EXPECT_THAT(kDecisionOutcomes, ElementsAre("allowed", "refused", "failed"));
}

TEST_F(Stored, ALogIsBoundedAndOnlyRefusalsPushOutRefusals) {
  using egress::Decision;
  const SandboxId id = add({}).id;
  const auto append = [&](size_t count, const Decision& decision) {
    must(db.transact(Survives::kCrash, [&](Database& inside) {
      return append_decisions(inside, ours, id, std::vector(count, decision));
    }));
  };
  append(kMostLogLinesOfAKind, {.outcome = Decision::Outcome::kRefused});
  append(kMostLogLinesOfAKind, {.outcome = Decision::Outcome::kAllowed});
  append(kMostLogLinesOfAKind, {.outcome = Decision::Outcome::kFailed});
  append(kMostLogLinesOfAKind, {.kind = Decision::Kind::kDropped});
  EXPECT_EQ(number("SELECT min(seq) FROM egress_log"), 1);
  append(1, {.outcome = Decision::Outcome::kRefused});
  const auto lines = must(read_decisions(db, ours, id, 0, 10 * kMostLogLinesOfAKind));
  EXPECT_EQ(lines.size(), 2 * kMostLogLinesOfAKind);
  EXPECT_EQ(lines.front().seq, 2U);
  EXPECT_EQ(lines.back().seq, 4 * kMostLogLinesOfAKind + 1);
}

TEST_F(Stored, ACommandComesBackAsItWentInUntilItStarts) {
  const CommandSpec command{.argv = {"sh", "", "a b", ""},
                            .cwd = "/tmp",
                            .env = {{"EMPTY", ""}, {"SECRET", "a=b"}},
                            .user = "root",
                            .timeout = 1500ms,
                            .open_stdin = true,
                            .pty = {{100, 40}}};
  Session session{.id = SessionId::random(SessionKind::kProcess), .tenant = ours, .sandbox = add({}).id};
  must(insert_session(db, session, command));
  EXPECT_EQ(must(get_session_spec(db, session)), SessionSpec{command});
  session.state = SessionState::kOpen;
  must(update_session(db, session));
  EXPECT_EQ(number("SELECT count(*) FROM sessions WHERE argv IS NULL AND env IS NULL"), 1);
}

}  // namespace
}  // namespace airlock::store
