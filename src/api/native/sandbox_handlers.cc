// Sandboxes and their operations.
#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"
#include "api/native/requests.h"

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
  CO_TRY(Operation operation,
         co_await sandboxes(call).create(call.tenant, read_sandbox_spec(call.body()), call.idempotency));
  call.forget_body();
  co_return co_await reply_with_handle(call, std::move(operation), deadline);
}

Task<Result<>> delete_sandbox(Call& call) {
  const Time deadline = end_of_wait(call);
  CO_TRY(Operation operation, co_await sandboxes(call).remove(call.tenant, call.sandbox, call.idempotency));
  co_return co_await reply_with_handle(call, std::move(operation), deadline);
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
  const auto id = OperationId::parse(call.match.parameter("operation_id"));
  if (!id) co_return invalid_field("operation_id", id.error().message);
  const std::chrono::seconds wait{call.integer("wait").value_or(0)};
  CO_TRY(const Operation operation,
         co_await (wait > 0s ? sandboxes(call).wait_for_operation(call.tenant, *id, wait)
                             : sandboxes(call).get_operation(call.tenant, *id)));
  co_return co_await call.reply(operation_json(operation));
}

}  // namespace airlock::api::native
