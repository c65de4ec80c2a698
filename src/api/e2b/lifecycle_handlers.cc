// Pausing, resuming and killing, and when those come by themselves. E2B's pause is a suspend, or without
// memory a stop.
#include "api/e2b/errors.h"
#include "api/e2b/handlers.h"
#include "api/e2b/requests.h"
#include "api/e2b/sandbox_json.h"
#include "control/supervisor.h"

namespace airlock::api::e2b {
namespace {

using Move = control::Sandboxes::Move;
using enum OperationKind;

constexpr Duration kHealthLimit = 10s;

bool wants_memory(const Call& call) { return call.body()["memory"].boolean().value_or(true); }

// A size is one to resume with, and means nothing to a sandbox that is running.
Result<> refuse_another_size(JsonView body, const Resources& size) {
  if (body["cpuCount"].integer().value_or(size.vcpu) == size.vcpu &&
      body["memoryMB"].integer().value_or(size.memory_mib) == size.memory_mib) {
    return {};
  }
  return not_supported("changing a sandbox's size");
}

// Until it has arrived in its phase. An end that was set before a wake is recorded would be lost, and a pause
// that is under way may yet fail.
Task<> settle(control::Supervisor& sandbox) {
  return sandbox.wait_until([&] { return sandbox.is_usable() || sandbox.is_idle(); });
}

// The end is moved first, so that no timer acts while the sandbox is being woken.
Task<Result<>> connect(Call& call, std::shared_ptr<control::Supervisor> sandbox, Duration usual_timeout) {
  const SandboxId id = sandbox->ref().id;
  const Duration timeout = read_seconds(call.body()["timeout"], usual_timeout);
  co_await settle(*sandbox);
  if (phase_of(*sandbox) == Phase::kRunning) {
    CO_TRY(co_await call.sandboxes().move_end(call.tenant, id, timeout, Move::kOnlyLater));
  }
  CO_TRY(call.sandbox());
  const bool resumes = phase_of(*sandbox) == Phase::kPaused;
  if (resumes) CO_TRY(refuse_another_size(call.body(), sandbox->record().resources));
  if (!sandbox->is_usable()) {
    const bool boots = sandbox->destination() == SandboxState::kStopped || (resumes && !wants_memory(call));
    CO_TRY(co_await call.perform(id, {.kind = boots ? kStart : kWake}));
    CO_TRY(co_await call.sandboxes().move_end(call.tenant, id, timeout,
                                              resumes ? Move::kAfterWake : Move::kOnlyLater));
  }
  co_return co_await call.reply(resumes ? 201 : 200, connection_json(call, sandbox->record()));
}

Task<Result<>> check_guest_answers(Call& call, SandboxId id) {
  CO_TRY(auto guest, co_await call.services.sessions.agents().connect(call.tenant, id));
  const auto hello = co_await with_deadline(call.services.clock, kHealthLimit, "greet it", guest.hello());
  if (!hello)
    co_return fail(Code::kUnavailable, "the guest's agent does not answer: {}", hello.error().message);
  co_return Result<>{};
}

Task<Result<>> move_end(Call& call, Duration time, Move move) {
  CO_TRY(const auto sandbox, call.sandbox());
  co_await settle(*sandbox);
  CO_TRY(call.running_sandbox(Code::kNotFound));
  CO_TRY(co_await call.sandboxes().move_end(call.tenant, sandbox->ref().id, time, move));
  co_return co_await call.reply_done();
}

}  // namespace

Task<Result<>> connect_to_sandbox(Call& call) {
  CO_TRY(auto sandbox, call.sandbox());
  co_return co_await connect(call, std::move(sandbox), kUsualTimeout);
}

Task<Result<>> resume_sandbox(Call& call) {
  CO_TRY(auto sandbox, call.sandbox());
  if (phase_of(*sandbox) == Phase::kRunning)
    co_return fail(Code::kConflict, "the sandbox is running already");
  co_return co_await connect(call, std::move(sandbox), kShortTimeout);
}

Task<Result<>> pause_sandbox(Call& call) {
  CO_TRY(const auto sandbox, call.sandbox());
  co_await settle(*sandbox);
  CO_TRY(call.running_sandbox(Code::kConflict));
  if (call.body()["requireHealthyGuest"].boolean() == true) {
    CO_TRY(co_await check_guest_answers(call, sandbox->ref().id));
  }
  CO_TRY(co_await call.perform(sandbox->ref().id, {.kind = wants_memory(call) ? kSuspend : kStop}));
  co_return co_await call.reply_done();
}

// Also of one that has failed, which is otherwise not found.
Task<Result<>> kill_sandbox(Call& call) {
  CO_TRY(const SandboxId id, call.sandbox_id());
  if (!call.sandboxes().find(call.tenant, id)) CO_TRY(call.sandbox());
  CO_TRY(co_await call.perform(id, {.kind = kDelete}));
  co_return co_await call.reply_done();
}

Task<Result<>> set_timeout(Call& call) {
  return move_end(call, read_seconds(call.body()["timeout"], 0s), Move::kEitherWay);
}

Task<Result<>> refresh_sandbox(Call& call) {
  return move_end(call, read_seconds(call.body()["duration"], kShortTimeout), Move::kOnlyLater);
}

Task<Result<>> set_retention(Call& call) {
  CO_TRY(const auto sandbox, call.sandbox());
  SandboxChange change{.lifecycle = {.retention = read_seconds(call.body()["pausedRetentionSeconds"], 0s)}};
  CO_TRY(co_await call.sandboxes().update(call.tenant, sandbox->ref().id, std::move(change), {}));
  co_return co_await call.reply_done();
}

}  // namespace airlock::api::e2b
