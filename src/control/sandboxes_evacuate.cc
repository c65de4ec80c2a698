// Taking a sandbox off its node, with the operations that any client could ask for.
#include "control/queue.h"
#include "control/sandboxes.h"
#include "control/supervisor.h"
#include "store/operations.h"
#include "store/sandboxes.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using enum OperationKind;

std::vector<OperationKind> way_off_for(SandboxState state) {
  if (state == SandboxState::kRunning) return {kSuspend, kWake};
  return {state == SandboxState::kPaused ? kSuspend : kStop};
}

// In one transaction, so that nothing comes between a suspend and its wake, not even a crash.
Result<std::vector<Operation>> enqueue_way_off(store::Database& db, const store::Request& request) {
  TRY(const auto queue, store::get_queue(db, request.tenant, *request.target));
  TRY(const Sandbox sandbox, store::get_sandbox(db, request.tenant, *request.target));
  if (!queue.empty()) return fail(Code::kConflict, "sandbox {} is busy", sandbox.id.text());
  std::vector<Operation> operations;
  if (sandbox.in_snapshot) return operations;
  for (const OperationKind kind : way_off_for(sandbox.state)) {
    TRY(operations.emplace_back(), enqueue(db, request, {.kind = kind, .cause = Cause::kShutdown}));
  }
  return operations;
}

}  // namespace

Task<Result<>> Sandboxes::evacuate(TenantId tenant, SandboxId id) {
  CO_TRY(const auto supervisor, find(tenant, id));
  if (fleet_.exit) co_return shutting_down();
  const store::Request request{.tenant = tenant, .target = id, .now = fleet_.clock.now()};
  CO_TRY(const auto operations,
         co_await fleet_.store.write(store::Survives::kPowerCut,
                                     [&](store::Database& db) { return enqueue_way_off(db, request); }));
  fleet_.events.notice(tenant);
  for (const Operation& operation : operations) supervisor->notice(operation);
  for (const Operation& operation : operations) {
    co_await supervisor->wait_for(operation.id);
    CO_TRY(const Operation ended, co_await get_operation(tenant, operation.id));
    if (ended.state == OperationState::kFailed) co_return fail(Code::kUnavailable, "{}", ended.error);
  }
  co_return Result<>{};
}

}  // namespace airlock::control
