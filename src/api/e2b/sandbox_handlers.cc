// Making sandboxes, reading them, and their networks.
#include "api/e2b/errors.h"
#include "api/e2b/handlers.h"
#include "api/e2b/network.h"
#include "api/e2b/requests.h"
#include "api/e2b/sandbox_json.h"
#include "api/fingerprint.h"
#include "base/text.h"
#include "control/supervisor.h"

namespace airlock::api::e2b {
namespace {

// No SDK shows a header, so a warning also goes where the operator, and `e2b sandbox logs`, will see it.
void warn(Call& call, SandboxId sandbox, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    log::warning("sandbox {}: {}", sandbox.text(), printable(warning));
    call.services.journal.note(sandbox, log::Level::kWarning, "network", warning);
    call.exchange.common_headers().add("X-Airlock-Warning", printable(warning));
  }
}

std::optional<Idempotency> read_idempotency(const Call& call) {
  const auto key = call.request().headers.get("Idempotency-Key");
  if (!key) return std::nullopt;
  return Idempotency{
      .scope = fmt::format("POST {}", call.request().path),
      .key = std::string{*key},
      .fingerprint = fingerprint_of(call.body(), call.sandboxes().fleet().grants.master_key())};
}

// A client that hears of a failure has no id to kill, so a sandbox that could not start is deleted.
Task<Result<Json>> deliver(Call& call, Operation create) {
  const Result<Operation> ended = co_await call.wait_for(create);
  const Result<> started = ended ? check_succeeded(*ended) : Failure{ended.error()};
  if (!started) {
    std::ignore = co_await call.sandboxes().remove(call.tenant, create.sandbox, {});
    co_return Failure{started.error()};
  }
  const auto sandbox = call.sandboxes().find(call.tenant, create.sandbox);
  if (sandbox) co_return connection_json(call, (*sandbox)->record());
  co_return with_detail(fail(Code::kConflict, "sandbox {} was created, and is gone", spell(create.sandbox)),
                        "reason", kOutcomeGone);
}

Task<Result<>> create(Call& call, Duration usual_timeout) {
  CO_TRY(NewSandbox wanted, read_new_sandbox(call.body(), usual_timeout));
  co_await respell_secrets(call, *wanted.spec.network_policy);
  CO_TRY(co_await choose_origin(call, call.body()["templateID"].string().value_or(""), wanted.spec));
  CO_TRY(const Operation operation,
         co_await call.sandboxes().create(call.tenant, std::move(wanted.spec), read_idempotency(call)));
  call.caller.note_target(operation.sandbox.text());
  CO_TRY(Json sandbox, co_await deliver(call, operation));
  warn(call, operation.sandbox, wanted.warnings);
  co_return co_await call.reply(201, std::move(sandbox));
}

// The store knows a sandbox only at rest, so one that is on its way to another phase is left out here.
Task<Result<>> send_list(Call& call, SandboxFilter filter, PageRequest page) {
  CO_TRY(const auto found, co_await call.sandboxes().list(call.tenant, filter, std::move(page)));
  Json items = Json::array();
  for (const Sandbox& listed : found.items) {
    const auto sandbox = call.sandboxes().find(call.tenant, listed.id);
    const Phase phase = sandbox ? phase_of(**sandbox) : Phase::kGone;
    if ((phase == Phase::kRunning && filter.running) || (phase == Phase::kPaused && filter.resting)) {
      items.push(listed_json(**sandbox));
    }
  }
  co_return co_await call.reply_page(std::move(items), found.next_cursor);
}

}  // namespace

Task<Result<>> create_sandbox(Call& call) { return create(call, kUsualTimeout); }
Task<Result<>> create_short_lived_sandbox(Call& call) { return create(call, kShortTimeout); }

Task<Result<>> fork_sandbox(Call& call) {
  CO_TRY(const auto parent, call.running_sandbox(Code::kConflict));
  const IdleAction action = parent->record().lifecycle.expiry.value_or(Expiry{}).action;
  ForkSpec spec{
      .count = call.body()["count"].integer().value_or(1),
      .lifecycle = {.expiry = Expiry::in(read_seconds(call.body()["timeout"], kShortTimeout), action)}};
  CO_TRY(Operation fork, co_await call.sandboxes().fork(call.tenant, parent->ref().id, std::move(spec), {}));
  CO_TRY(fork, co_await call.wait_for(fork));
  if (fork.children.empty()) CO_TRY(check_succeeded(fork));
  Json results = Json::array();
  for (const Operation& create : fork.children) {
    const Result<Json> child = co_await deliver(call, create);
    results.push(child ? Json::object({{"sandbox", *child}})
                       : Json::object({{"error", json_for(child.error())}}));
  }
  co_return co_await call.reply(201, std::move(results));
}

Task<Result<>> get_sandbox(Call& call) {
  CO_TRY(const auto sandbox, call.sandbox());
  co_return co_await call.reply(200, detail_json(call, *sandbox));
}

Task<Result<>> list_sandboxes(Call& call) {
  CO_TRY(SandboxFilter filter, read_filter(call.request()));
  CO_TRY(PageRequest page, read_page(call.request()));
  co_return co_await send_list(call, std::move(filter), std::move(page));
}

Task<Result<>> list_running_sandboxes(Call& call) {
  CO_TRY(SandboxFilter filter, read_filter(call.request()));
  filter.running = true;
  filter.resting = false;
  co_return co_await send_list(call, std::move(filter), {.limit = kMostUnpaged});
}

Task<Result<>> set_network(Call& call) {
  CO_TRY(const auto sandbox, call.sandbox());
  const SandboxId id = sandbox->ref().id;
  CO_TRY(refuse_ingress_change(call.body(), sandbox->record().ingress));
  CO_TRY(Egress egress, read_egress(call.body(), call.body()["allow_internet_access"]));
  co_await respell_secrets(call, egress.policy);
  SandboxChange change{.network_policy = NetworkPolicyChange{std::move(egress.policy)}};
  CO_TRY(co_await call.sandboxes().update(call.tenant, id, std::move(change), {}));
  warn(call, id, egress.warnings);
  co_return co_await call.reply_done();
}

}  // namespace airlock::api::e2b
