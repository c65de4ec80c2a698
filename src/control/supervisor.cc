#include "control/supervisor.h"

#include "base/log.h"
#include "store/operations.h"
#include "store/sandboxes.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using enum SandboxState;

constexpr Duration kRetryDelay = 1s;

}  // namespace

Supervisor::Supervisor(store::Store& store, Node& node, Clock& clock, const Sandbox& sandbox,
                       std::optional<OperationId> operation, Environment env, Admission::Shares shares)
    : store_{store},
      node_{node},
      clock_{clock},
      tenant_{sandbox.tenant},
      launch_{.sandbox = {sandbox.id, sandbox.generation},
              .template_digest = sandbox.template_digest,
              .resources = sandbox.resources},
      state_{sandbox.state},
      operation_{operation},
      env_{std::move(env)},
      shares_{std::move(shares)} {}

Task<> Supervisor::wait_while(SandboxState state) {
  while (state_ == state && !gone_) co_await changed_.wait();
}

Task<> Supervisor::wait_for(OperationId operation) {
  while (operation_ == operation) co_await changed_.wait();
}

Task<> Supervisor::wait_until_interrupted() {
  while (!interrupted()) co_await changed_.wait();
}

void Supervisor::notice_delete(OperationId operation) { enter(kDeleting, operation); }

void Supervisor::shut_down() {
  shutting_down_ = true;
  changed_.notify_all();
}

Task<> Supervisor::run() {
  if (state_ == kCreating) co_await launch();
  if (state_ == kRunning) co_await watch();
  if (state_ == kRunning) co_await stop();
  while (!gone_) {
    co_await wait_until_interrupted();
    if (state_ != kDeleting) co_return;
    co_await destroy();
  }
}

Task<> Supervisor::launch() {
  std::optional<Result<>> created;
  if (!interrupted()) co_await race(store_in(created, node_.create(launch_)), wait_until_interrupted());
  if (created && *created) co_return co_await move(kCreating, kRunning);
  shares_.memory.reset();
  co_await move_to_failed(kCreating, created ? created->error() : shutting_down().error());
}

Task<> Supervisor::watch() {
  std::optional<Error> exit;
  if (!interrupted()) co_await race(store_in(exit, node_.wait_for_exit(ref())), wait_until_interrupted());
  if (!exit) co_return;
  shares_.memory.reset();
  co_await move_to_failed(kRunning, *exit);
}

Task<> Supervisor::stop() {
  co_await move(kRunning, kStopping);
  if (state_ != kStopping) co_return;
  const auto stopped = co_await node_.stop(ref());
  failed_to_stop_ = !stopped;
  if (!stopped) co_return co_await move_to_failed(kStopping, while_doing("stop", stopped.error()).error());
  shares_.memory.reset();
  co_await move(kStopping, kStopped);
}

// If the node fails, the VM may still be there, so it keeps its shares.
Task<> Supervisor::destroy() {
  const auto destroyed = co_await node_.destroy(ref());
  if (!destroyed)
    co_return co_await move_to_failed(kDeleting, while_doing("delete", destroyed.error()).error());
  shares_ = {};
  co_await record([this, now = clock_.now()](Database& db) -> Result<> {
    TRY(store::erase_sandbox(db, tenant_, ref().id));
    return store::finish_operation(db, tenant_, ref().id, OperationState::kSucceeded, "", now);
  });
  gone_ = true;
  enter(kDeleting, std::nullopt);
}

// Also ends the operation that was under way. Does nothing if a delete came first.
Task<> Supervisor::move(SandboxState from, SandboxState to, std::optional<SandboxFailure> failure) {
  co_await record([&, now = clock_.now()](Database& db) -> Result<> {
    TRY(const bool moved, store::move_sandbox(db, tenant_, ref().id, {from, to, failure}, now));
    if (!moved) return {};
    const auto outcome = failure ? OperationState::kFailed : OperationState::kSucceeded;
    return store::finish_operation(db, tenant_, ref().id, outcome, failure ? failure->reason : "", now);
  });
  if (state_ != from) co_return;
  if (failure) log::warning("sandbox {} failed: {}", ref().id.text(), failure->reason);
  enter(to, std::nullopt);
}

Task<> Supervisor::move_to_failed(SandboxState from, Error why) {
  return move(from, kFailed, SandboxFailure::from(why));
}

// What has happened to a VM cannot be undone for want of a record, so this tries until it succeeds. Only a
// shutdown makes it give up; the next start then settles the sandbox.
template <typename Job>
Task<> Supervisor::record(Job job) {
  for (bool first = true;; first = false) {
    const auto written = co_await store_.write_even_if_full(job);
    if (written) co_return;
    if (first) log::error("record the state of sandbox {}: {}", ref().id.text(), written.error().message);
    if (shutting_down_) co_return;
    co_await clock_.sleep(kRetryDelay);
  }
}

void Supervisor::enter(SandboxState state, std::optional<OperationId> operation) {
  state_ = state;
  operation_ = operation;
  if (state != kRunning) env_.clear();
  changed_.notify_all();
}

}  // namespace airlock::control
