// Sandboxes and their operations.
#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/policies.h"
#include "api/native/replies.h"
#include "api/native/requests.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalSandboxJsonBytes = 2 * kKiB;

control::Sandboxes& sandboxes(Call& call) { return call.services.control.sandboxes(); }

Json metadata_json(const Metadata& metadata) {
  Json object = Json::object();
  for (const auto& [key, value] : metadata) {
    object.add(key, std::visit([](const auto& held) { return Json{held}; }, value));
  }
  return object;
}

Json ready_condition(const Sandbox& sandbox) {
  return Json::object({{"condition_type", "ready"},
                       {"status", sandbox.state == SandboxState::kRunning ? "true" : "false"},
                       {"reason", name_of(sandbox.state)},
                       {"message", sandbox.failure ? sandbox.failure->reason : ""}});
}

Json parent_json(const std::optional<Parent>& parent) {
  if (!parent) return {};
  return Json::object({{"sandbox_id", parent->sandbox.text()}, {"snapshot_id", parent->snapshot.text()}});
}

Json sandbox_json(const Sandbox& sandbox) {
  const auto& failure = sandbox.failure;
  Json json = Json::object({{"id", sandbox.id.text()},
                            {"name", sandbox.name},
                            {"state", name_of(sandbox.state)},
                            {"isolation", name_of(sandbox.isolation)},
                            {"failure_code", failure ? "runtime_failure" : Json{}},
                            {"failure_reason", failure ? failure->reason : Json{}},
                            {"console", failure ? failure->console : Json{}},
                            {"conditions", Json::array({ready_condition(sandbox)})},
                            {"template", sandbox.template_ref},
                            {"template_digest", sandbox.template_digest},
                            {"resources", resources_json(sandbox.requested)},
                            {"effective_resources", resources_json(sandbox.resources)},
                            {"metadata", metadata_json(sandbox.metadata)},
                            {"parent", parent_json(sandbox.parent)},
                            {"expires_at", optional_time(sandbox.expires_at)},
                            {"created_at", format_time(sandbox.created_at)},
                            {"updated_at", format_time(sandbox.updated_at)}});
  add_lifecycle(json, sandbox.lifecycle);
  return json;
}

bool went_wrong(const Operation& operation) {
  return operation.finished() && operation.state != OperationState::kSucceeded;
}

Json error_json(const Operation& operation) {
  return went_wrong(operation) ? Json::object({{"message", operation.error}}) : Json{};
}

Json error_code_json(const Operation& operation) {
  if (!went_wrong(operation)) return {};
  if (operation.was_over_quota) return "quota_exceeded";
  return operation.lacked_room ? "capacity_unavailable" : "operation_failed";
}

Json child_json(const Operation& create) {
  return Json::object({{"sandbox_id", create.sandbox.text()},
                       {"operation_id", create.id.text()},
                       {"state", name_of(create.state)},
                       {"error", error_json(create)}});
}

// A fork that went wrong may still have left children.
Json result_json(const Operation& operation) {
  if (operation.finished() && !operation.children.empty()) {
    return Json::object({{"type", "fork"}, {"results", Json::array_of(operation.children, child_json)}});
  }
  if (operation.state != OperationState::kSucceeded) return {};
  return Json::object(
      {{"type", "sandbox"},
       {"sandbox_id", operation.sandbox.text()},
       {"state", operation.outcome ? name_of(*operation.outcome) : "deleted"},
       {"action", operation.kind == OperationKind::kCreate ? Json{} : verb_of(operation.kind)},
       {"snapshot_id", operation.snapshot ? operation.snapshot->text() : Json{}},
       {"controller_response", {}}});
}

Json operation_json(const Operation& operation) {
  return Json::object(
      {{"id", operation.id.text()},
       {"kind", name_of(operation.kind)},
       {"state", name_of(operation.state)},
       {"target_type", "sandbox"},
       {"target_id", operation.sandbox.text()},
       {"progress_message", went_wrong(operation) ? operation.error : name_of(operation.state)},
       {"terminal_error_code", error_code_json(operation)},
       {"terminal_error", error_json(operation)},
       {"result", result_json(operation)},
       {"created_at", format_time(operation.created_at)},
       {"updated_at", format_time(operation.updated_at())},
       {"started_at", optional_time(operation.started_at)},
       {"completed_at", optional_time(operation.completed_at)}});
}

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
  co_return co_await reply_with_page(call, page, kTypicalSandboxJsonBytes, sandbox_json);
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
