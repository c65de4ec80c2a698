// A control plane on a real database, a fake node and a clock that the test moves.
#pragma once

#include "base/log.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "control/control.h"
#include "control/test_node.h"
#include "store/database.h"

namespace airlock::control {

// The outcome of a call that was left to run; empty while it waits.
template <typename T>
using Pending = std::shared_ptr<std::optional<T>>;

struct Rig : ::testing::Test {
  void SetUp() override {
    log::set_level(log::Level::kError);
    start();
  }

  void TearDown() override {
    loop.run(calls.cancel_and_join());
    for (Gate* gate : {&node.create_gate, &node.stop_gate, &node.destroy_gate}) gate->open();
    if (control) must(run(control->shut_down()));
  }

  void start() {
    control = must(run(Control::start(node, clock, options)));
    for (const TenantId& tenant : {ours, theirs}) must(run(control->tenants().create_key(tenant)));
  }

  void restart() {
    must(run(control->shut_down()));
    control.reset();
    start();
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
    for (int round = 0; round < 12; ++round) {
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
    if (spec.template_ref.empty()) spec.template_ref = "base";
    return sandboxes().create(ours, std::move(spec), std::move(key));
  }

  Operation create(SandboxSpec spec = {}, std::optional<Idempotency> key = {}) {
    return settled(must(run(creating(std::move(spec), std::move(key)))));
  }

  Operation remove(SandboxId id, std::optional<Idempotency> key = {}) {
    return settled(must(run(sandboxes().remove(ours, id, std::move(key)))));
  }

  Operation settled(const Operation& operation) {
    settle();
    return must(run(sandboxes().get_operation(ours, operation.id)));
  }

  Sandbox get(SandboxId id) { return must(run(sandboxes().get(ours, id))); }

  int64_t rows_in(std::string_view table) const {
    auto database = must(store::Database::open(options.database));
    return must(database.query(fmt::format("SELECT count(*) FROM {}", table)))[0][0].integer();
  }

  // What someone who took the database's files would have.
  std::string stored_bytes() const {
    return must(read_file(options.database)) + must(read_file(options.database.string() + "-wal"));
  }

  static Idempotency key(std::string name, std::string fingerprint = "same") {
    return {.scope = "test", .key = std::move(name), .fingerprint = std::move(fingerprint)};
  }

  TempDir dir;
  Loop loop;
  ManualClock clock;
  FakeNode node;
  Options options{.database = dir / "airlock.db"};
  std::unique_ptr<Control> control;
  TaskGroup calls{loop.executor()};
  TenantId ours = default_tenant();
  TenantId theirs{"theirs"};
};

}  // namespace airlock::control
