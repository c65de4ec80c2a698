// A control plane on a real database, a fake node and a clock that the test moves.
#pragma once

#include "base/log.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "control/control.h"
#include "control/test_node.h"
#include "store/store.h"
#include "store/test_database.h"

namespace airlock {

inline void PrintTo(SandboxState state, std::ostream* out) { *out << name_of(state); }
inline void PrintTo(OperationState state, std::ostream* out) { *out << name_of(state); }

}  // namespace airlock

namespace airlock::control {

// The outcome of a call that was left to run; empty while it waits.
template <typename T>
using Pending = std::shared_ptr<std::optional<T>>;

struct Rig : ::testing::Test {
  void SetUp() override {
    log::set_level(log::Level::kError);
    use_empty_database();
    start();
  }

  void TearDown() override {
    loop.run(calls.cancel_and_join());
    node.open_gates();
    node.errors.clear();
    if (control) must(run(control->shut_down()));
  }

  void use_empty_database() {
    options.database = dir / (Uuid::random().hex() + ".db");
    if (!store::tests_use_postgres()) return;
    options.store.reset();
    options.store = must(run(store::Store::connect(schema.emplace().url(), {})));
  }

  // Another connection to it.
  store::Database database() const {
    return schema ? schema->connect() : must(store::Database::open(options.database));
  }

  void start() {
    control = must(run(Control::start(node, clock, options)));
    if (!control->tenants().exists(theirs)) must(run(control->tenants().create(theirs, {})));
  }

  void restart() {
    must(run(control->shut_down()));
    control.reset();
    start();
  }

  // Keeps the database and the node as they are at this moment, as if the server had been killed.
  void crash() {
    settle();
    const Path copy = dir / (Uuid::random().hex() + ".db");
    if (schema) {
      options.store->retire();
    } else {
      std::filesystem::copy(options.database, copy);
      std::filesystem::copy(options.database.string() + "-wal", copy.string() + "-wal");
    }
    const FakeNode::Holdings held = node.held;
    node.moments_until_stall = -1;
    loop.run(calls.cancel_and_join());
    node.open_gates();
    std::ignore = run(control->shut_down());
    control.reset();
    for (const char* suffix : {"", "-reserve"}) must(remove_tree(options.database.string() + suffix));
    node.held = held;
    options.database = copy;
    if (schema) options.store = must(run(store::Store::connect(schema->url(), {})));
  }

  void crash_and_start() {
    crash();
    start();
    settle();
  }

  template <typename T>
  T run(Task<T> task) {
    return loop.run(std::move(task));
  }

  template <typename T>
  Pending<T> begin(Task<T> task) {
    const auto pending = std::make_shared<std::optional<T>>();
    calls.spawn(keep(pending, std::move(task)));
    settle();
    return pending;
  }

  template <typename T>
  static Task<> keep(Pending<T> pending, Task<T> task) {
    co_await store_in(*pending, std::move(task));
  }

  // Lets everything run that can. The store's jobs keep their order, so each query here moves every other
  // task on by a job; no call takes this many.
  void settle() {
    for (int round = 0; round < 32; ++round) {
      loop.settle();
      EXPECT_FALSE(run(sandboxes().get_operation(ours, {})));
    }
    loop.settle();
  }

  void advance(Duration duration) {
    settle();
    clock.advance(duration);
    settle();
  }

  Sandboxes& sandboxes() { return control->sandboxes(); }

  Task<Result<Operation>> creating(SandboxSpec spec = {}, std::optional<Idempotency> key = {}) {
    if (spec.template_ref.empty() && !spec.snapshot) spec.template_ref = "base";
    return sandboxes().create(ours, std::move(spec), std::move(key));
  }

  Operation create(SandboxSpec spec = {}, std::optional<Idempotency> key = {}) {
    return settled(must(run(creating(std::move(spec), std::move(key)))));
  }

  Operation remove(SandboxId id, std::optional<Idempotency> key = {}) {
    return settled(must(run(sandboxes().remove(ours, id, std::move(key)))));
  }

  Operation submit(SandboxId id, Order order) {
    return settled(must(run(sandboxes().submit(ours, id, std::move(order), {}))));
  }

  Operation submit(SandboxId id, OperationKind kind) { return submit(id, Order{.kind = kind}); }

  // For an operation that must succeed.
  Operation perform(SandboxId id, OperationKind kind) {
    const Operation operation = submit(id, kind);
    EXPECT_EQ(operation.state, OperationState::kSucceeded) << name_of(kind) << ": " << operation.error;
    return operation;
  }

  Operation fork(SandboxId id, ForkSpec spec = {}) {
    return settled(must(run(sandboxes().fork(ours, id, std::move(spec), {}))));
  }

  Operation roll_back(SandboxId id, std::string snapshot_name) {
    return submit(id, {.kind = OperationKind::kRollback, .snapshot_name = std::move(snapshot_name)});
  }

  // A sandbox that has come to `state` with 1 on its disk and 2 in its memory.
  SandboxId create_in(SandboxState state, SandboxSpec spec = {}) {
    const SandboxId id = create(std::move(spec)).sandbox;
    node.guest(id) = {.disk = 1, .memory = 2};
    if (state == SandboxState::kPaused) perform(id, OperationKind::kPause);
    if (state == SandboxState::kSuspended) perform(id, OperationKind::kSuspend);
    if (state == SandboxState::kStopped) perform(id, OperationKind::kStop);
    if (state == SandboxState::kFailed) node.end_vm(id, {.message = "killed"});
    settle();
    return id;
  }

  std::pair<int, int> content_of(SandboxId id) { return {node.guest(id).disk, node.guest(id).memory}; }

  std::vector<Sandbox> all() { return must(run(sandboxes().list(ours, {}, {}))).items; }
  std::vector<Snapshot> snapshots() { return must(run(control->snapshots().list(ours, {}, {}))).items; }

  // Nothing is under way, and the node holds exactly what the records speak of.
  void expect_agreement() {
    EXPECT_EQ(rows_in("operations WHERE completed_at IS NULL") + rows_in("snapshots WHERE state <> 'ready'"),
              0);
    size_t lives = 0;
    std::set<SnapshotId> latest;
    for (const Sandbox& sandbox : all()) {
      SCOPED_TRACE(name_of(sandbox.state));
      EXPECT_TRUE(sandbox.state > SandboxState::kCreating && sandbox.state <= SandboxState::kFailed);
      if (sandbox.snapshot) latest.insert(*sandbox.snapshot);
      if (sandbox.in_snapshot) {
        EXPECT_FALSE(has_vm(sandbox.state));
        EXPECT_TRUE(run(control->snapshots().get(ours, sandbox.snapshot.value())));
      } else if (const auto life = node.held.lives.find(sandbox.ref()); life != node.held.lives.end()) {
        ++lives;
        EXPECT_EQ(life->second.has_vm, has_vm(sandbox.state));
        if (has_vm(sandbox.state)) EXPECT_EQ(life->second.paused, sandbox.state == SandboxState::kPaused);
      } else {
        EXPECT_EQ(sandbox.state, SandboxState::kFailed);
      }
    }
    EXPECT_EQ(node.held.lives.size(), lives);

    std::set<StoredSnapshot> contents;
    for (const Snapshot& snapshot : snapshots()) {
      contents.insert({ours, snapshot.content});
      EXPECT_TRUE(snapshot.kind <= SnapshotKind::kPeriodic || latest.contains(snapshot.id));
    }
    EXPECT_THAT(must(run(node.list_snapshots())), ::testing::ElementsAreArray(contents));
  }

  // Leaves the rig as it began.
  void remove_all() {
    for (const Sandbox& sandbox : all()) EXPECT_EQ(remove(sandbox.id).state, OperationState::kSucceeded);
    for (const Snapshot& snapshot : snapshots()) must(run(control->snapshots().remove(ours, snapshot.id)));
    settle();
    EXPECT_EQ(node.held.lives.size() + node.held.snapshots.size() + rows_in("snapshots"), 0U);
  }

  Operation settled(const Operation& operation) {
    settle();
    return must(run(sandboxes().get_operation(ours, operation.id)));
  }

  Sandbox get(SandboxId id) { return must(run(sandboxes().get(ours, id))); }

  int64_t rows_in(std::string_view table) const {
    return must(database().query(fmt::format("SELECT count(*) FROM {}", table)))[0][0].integer();
  }

  // What someone who took the database's files would have; or of PostgreSQL, a dump with each row's version.
  std::string stored_bytes() const {
    if (schema) return schema->dump();
    return must(read_file(options.database)) + must(read_file(options.database.string() + "-wal"));
  }

  static Idempotency key(std::string name, std::string fingerprint = "same") {
    return {.scope = "test", .key = std::move(name), .fingerprint = std::move(fingerprint)};
  }

  TempDir dir;
  std::optional<store::TestSchema> schema;
  Loop loop;
  ManualClock clock;
  FakeNode node;
  Options options{.database = dir / "airlock.db", .master_key = std::string(32, 'k')};
  std::unique_ptr<Control> control;
  TaskGroup calls{loop.executor()};
  TenantId ours = default_tenant();
  TenantId theirs{"theirs"};
};

}  // namespace airlock::control
