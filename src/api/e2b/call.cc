#include "api/e2b/call.h"

#include "api/e2b/errors.h"
#include "control/supervisor.h"

namespace airlock::api::e2b {
namespace {

// Clients give up after a minute unless they are told otherwise. The operation goes on in either case.
constexpr Duration kLongestWait = 10min;

Failure not_found(const Call& call) {
  return fail(Code::kNotFound, "sandbox {} was not found", call.match.parameter("sandbox"));
}

}  // namespace

Result<SandboxId> Call::sandbox_id() const {
  const auto id = parse_sandbox_id(match.parameter("sandbox"));
  if (!id) return not_found(*this);
  return *id;
}

Result<std::shared_ptr<control::Supervisor>> Call::sandbox() const {
  TRY(const SandboxId id, sandbox_id());
  auto found = sandboxes().find(tenant, id);
  if (!found) return not_found(*this);
  if (phase_of(**found) != Phase::kGone) return found;
  const auto failure = (*found)->view().failure;
  if (!failure) return not_found(*this);
  return fail(Code::kNotFound, "sandbox {} has failed: {}", spell(id), failure->reason);
}

Result<std::shared_ptr<control::Supervisor>> Call::running_sandbox(Code otherwise) const {
  TRY(auto found, sandbox());
  if (phase_of(*found) == Phase::kRunning) return found;
  return fail(otherwise, "sandbox {} is paused; connect to resume it", spell(found->ref().id));
}

Task<Result<Operation>> Call::wait_for(Operation operation) const {
  CO_TRY(operation, co_await sandboxes().wait_for_operation(tenant, operation.id, kLongestWait));
  if (!operation.finished()) co_return timed_out(verb_of(operation.kind), kLongestWait);
  co_return operation;
}

Task<Result<Operation>> Call::perform(SandboxId sandbox, Order order) const {
  CO_TRY(Operation operation, co_await sandboxes().submit(tenant, sandbox, std::move(order), {}));
  CO_TRY(operation, co_await wait_for(operation));
  CO_TRY(check_succeeded(operation));
  co_return operation;
}

Task<Result<>> Call::reply(int status, Json json) {
  return exchange.reply(json_response(status, std::move(json)));
}

Task<Result<>> Call::reply_page(Json items, const std::optional<std::string>& next_token) {
  if (next_token) exchange.common_headers().add("X-Next-Token", *next_token);
  return reply(200, std::move(items));
}

Task<Result<>> Call::reply_done() { return exchange.reply({.status = 204}); }

// A failure is never 409, which from a pause would say that the sandbox is safely paused.
Result<> check_succeeded(const Operation& operation) {
  if (operation.state == OperationState::kSucceeded) return {};
  const std::string message =
      fmt::format("{} sandbox {}: {}", verb_of(operation.kind), spell(operation.sandbox), operation.error);
  if (operation.state == OperationState::kCanceled) return fail(Code::kNotFound, "{}", message);
  if (operation.was_over_quota) return quota_exceeded(message);
  if (operation.lacked_room) return fail(Code::kNoCapacity, "{}", message);
  return with_detail(fail(Code::kUnavailable, "{}", message), "reason", kOperationFailed);
}

}  // namespace airlock::api::e2b
