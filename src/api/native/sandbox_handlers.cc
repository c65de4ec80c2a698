// Sandboxes and their operations.
#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"
#include "api/native/requests.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalSandboxJsonBytes = 2 * kKiB;

control::Sandboxes& sandboxes(Call& call) { return call.services.control.sandboxes(); }

// Taken before the work begins, so that time spent waiting for room counts too.
Time end_of_wait(const Call& call) {
  return call.services.clock.now() +
         std::chrono::seconds{call.integer("wait").value_or(kDefaultOperationWait.count())};
}

// The change has been made, so from here on no error may hide its ids from the client.
Task<Result<>> reply_with_handle(Call& call, Operation operation, Time deadline) {
  call.caller.note_target(operation.sandbox.text());
  const Duration left = deadline - call.services.clock.now();
  if (!operation.finished() && left > 0s) {
    operation =
        (co_await sandboxes(call).wait_for_operation(call.tenant, operation.id, left)).value_or(operation);
  }
  Json handle =
      Json::object({{"operation_id", operation.id.text()}, {"sandbox_id", operation.sandbox.text()}});
  if (operation.finished()) handle.add("operation", operation_json(operation));
  if (const auto sandbox = co_await sandboxes(call).get(call.tenant, operation.sandbox)) {
    handle.add("sandbox", sandbox_json(*sandbox));
  }
  if (operation.state == OperationState::kSucceeded && operation.snapshot &&
      operation.kind != OperationKind::kCreate) {
    const auto snapshot = co_await call.services.control.snapshots().get(call.tenant, *operation.snapshot);
    if (snapshot) handle.add("snapshot", snapshot_json(*snapshot));
  }
  co_return co_await call.reply(std::move(handle));
}

Result<SandboxFilter> read_filter(const Call& call) {
  SandboxFilter filter{.name = call.text("name")};
  for (const auto& [name, pair] : call.exchange.request().query) {
    if (name != "metadata") continue;
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) return invalid_field(name, "must be KEY=VALUE");
    const std::string value = pair.substr(equals + 1);
    if (filter.metadata.emplace(pair.substr(0, equals), value).first->second != value) {
      return invalid_field(name, "must not ask for two values of one key");
    }
  }
  return filter;
}

}  // namespace

Task<Result<>> create_sandbox(Call& call) {
  const Time deadline = end_of_wait(call);
  CO_TRY(SandboxSpec spec, co_await call.read_body(read_sandbox_spec));
  call.forget_body();
  CO_TRY(Operation operation,
         co_await sandboxes(call).create(call.tenant, std::move(spec), call.idempotency));
  co_return co_await reply_with_handle(call, std::move(operation), deadline);
}

Task<Result<>> fork_sandbox(Call& call) {
  const Time deadline = end_of_wait(call);
  CO_TRY(ForkSpec spec, co_await call.read_body(read_fork_spec));
  call.forget_body();
  CO_TRY(Operation operation,
         co_await sandboxes(call).fork(call.tenant, call.sandbox, std::move(spec), call.idempotency));
  co_return co_await reply_with_handle(call, std::move(operation), deadline);
}

Task<Result<>> submit(Call& call, Order order) {
  const Time deadline = end_of_wait(call);
  call.forget_body();
  CO_TRY(Operation operation,
         co_await sandboxes(call).submit(call.tenant, call.sandbox, std::move(order), call.idempotency));
  co_return co_await reply_with_handle(call, std::move(operation), deadline);
}

Task<Result<>> checkpoint_sandbox(Call& call) {
  return submit(call, {.kind = OperationKind::kCheckpoint, .label = call.body()["label"].copy_of_string()});
}

Task<Result<>> roll_back_sandbox(Call& call) {
  return submit(call, {.kind = OperationKind::kRollback,
                       .snapshot_name = call.body()["snapshot_name"].text(),
                       .disk_only = call.body()["disk_only"].boolean().value_or(false)});
}

Task<Result<>> update_sandbox(Call& call) {
  CO_TRY(SandboxChange change, co_await call.read_body(read_sandbox_change));
  CO_TRY(Operation operation,
         co_await sandboxes(call).update(call.tenant, call.sandbox, std::move(change), call.idempotency));
  co_return co_await reply_with_handle(call, std::move(operation), end_of_wait(call));
}

Task<Result<>> set_timeout(Call& call) {
  CO_TRY(const Duration timeout, parse_duration("timeout", call.body()["timeout"].text()));
  CO_TRY(const Time end,
         co_await sandboxes(call).set_timeout(call.tenant, call.sandbox, timeout, call.idempotency));
  co_return co_await call.reply(Json::object({{"sandbox_id", call.sandbox.text()},
                                              {"idle_timeout", format_duration(timeout)},
                                              {"expires_at", format_time(end)}}));
}

Task<Result<>> get_sandbox(Call& call) {
  CO_TRY(const Sandbox sandbox, co_await sandboxes(call).get(call.tenant, call.sandbox));
  co_return co_await call.reply(sandbox_json(sandbox));
}

Task<Result<>> list_sandboxes(Call& call) {
  CO_TRY(SandboxFilter filter, read_filter(call));
  CO_TRY(const auto page, co_await sandboxes(call).list(call.tenant, std::move(filter), call.page()));
  Json json = co_await call.services.compute(page.items.size() * kTypicalSandboxJsonBytes,
                                             [&] { return page_json(page, sandbox_json); });
  co_return co_await call.reply(std::move(json));
}

Task<Result<>> get_operation(Call& call) {
  CO_TRY(const OperationId id, call.operation_id());
  const std::chrono::seconds wait{call.integer("wait").value_or(0)};
  CO_TRY(const Operation operation,
         co_await (wait > 0s ? sandboxes(call).wait_for_operation(call.tenant, id, wait)
                             : sandboxes(call).get_operation(call.tenant, id)));
  co_return co_await call.reply(operation_json(operation));
}

}  // namespace airlock::api::native
