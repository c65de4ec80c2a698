// Taking over the sandboxes of the last server, and leaving them to the next.
#include "base/log.h"
#include "control/sandboxes.h"
#include "control/supervisor.h"
#include "store/keys.h"
#include "store/operations.h"
#include "store/policies.h"
#include "store/sandboxes.h"
#include "store/secrets.h"
#include "store/store.h"

namespace airlock::control {
namespace {

struct Leftover {
  Sandbox sandbox;
  Environment env;
  std::optional<egress::Document> policy;
  std::vector<Operation> queue;
  ChosenTemplate source = {};
};

Result<std::vector<Leftover>> read_leftovers(store::Database& db) {
  TRY(auto sandboxes, store::read_all_sandboxes(db));
  TRY(auto policies, store::read_all_policies(db));
  TRY(auto queues, store::read_all_queues(db));
  std::vector<Leftover> leftovers;
  leftovers.reserve(sandboxes.size());
  for (auto& [sandbox, env] : sandboxes) {
    const SandboxId id = sandbox.id;
    Leftover& leftover =
        leftovers.emplace_back(Leftover{.sandbox = std::move(sandbox), .env = std::move(env)});
    if (auto policy = policies.extract(id)) leftover.policy = std::move(policy.mapped());
    if (auto queue = queues.extract(id)) leftover.queue = std::move(queue.mapped());
  }
  return leftovers;
}

Result<std::map<TenantId, Grants::Tenancy>> read_tenancies(store::Database& db) {
  TRY(auto ceilings, store::read_all_ceilings(db));
  TRY(const auto secrets, store::read_all_secrets(db));
  std::map<TenantId, Grants::Tenancy> tenancies;
  for (auto& [tenant, ceiling] : ceilings) tenancies[tenant].ceiling = std::move(ceiling);
  for (const auto& [tenant, own] : secrets) {
    for (const store::SealedSecret& secret : own)
      tenancies[tenant].secrets.emplace(secret.record.name, secret);
  }
  return tenancies;
}

// No change of a ceiling or a secret would ever reach a VM that is nobody's.
Task<> cut_off(Node& node, SandboxRef sandbox) {
  const Result<> set = co_await node.set_grant(sandbox, {});
  if (!set) log::error("take the network from {}: {}", sandbox.id.text(), set.error().message);
}

Task<> finish_last(Task<> task, size_t& unfinished) {
  co_await std::move(task);
  --unfinished;
  Notifier nobody;
  if (unfinished > 0) co_await nobody.wait();
}

// Runs them side by side. As in a race, none outlives the call, even when the caller is cancelled.
Task<> run_all(std::span<Task<>> tasks) {
  if (tasks.empty()) co_return;
  if (tasks.size() == 1) co_return co_await std::move(tasks.front());
  size_t unfinished = 2;
  const size_t half = tasks.size() / 2;
  co_await race(finish_last(run_all(tasks.first(half)), unfinished),
                finish_last(run_all(tasks.subspan(half)), unfinished));
}

Task<> suspend_each(std::vector<std::shared_ptr<Supervisor>>& waiting, size_t& failures) {
  while (!waiting.empty()) {
    const auto supervisor = std::move(waiting.back());
    waiting.pop_back();
    const auto suspended = co_await supervisor->suspend_for_exit();
    if (suspended) continue;
    log::error("sandbox {} is left running: {}", supervisor->ref().id.text(), suspended.error().message);
    ++failures;
  }
}

}  // namespace

Task<Result<>> Sandboxes::recover() {
  CO_TRY(const auto all_lives, co_await fleet_.node.list());
  CO_TRY(auto leftovers, co_await fleet_.store.read(&read_leftovers));
  CO_TRY(auto tenancies, co_await fleet_.store.read(&read_tenancies));
  CO_TRY(auto holders, co_await fleet_.store.read(&store::read_all_holders));
  for (auto& [tenant, tenancy] : tenancies) fleet_.grants.of(tenant) = std::move(tenancy);
  for (Leftover& leftover : leftovers) {
    const Sandbox& sandbox = leftover.sandbox;
    if (sandbox.state != SandboxState::kCreating || sandbox.snapshot) continue;
    CO_TRY(leftover.source, co_await templates_.find_release(sandbox.tenant, sandbox.template_digest));
  }
  std::map<SandboxId, std::vector<Life>> lives;
  for (const Life& life : all_lives) lives[life.sandbox.id].push_back(life);

  std::vector<Task<>> recoveries;
  for (auto& [sandbox, env, policy, queue, source] : leftovers) {
    const SandboxId id = sandbox.id;
    HeldPolicy held = fleet_.grants.hold(sandbox.tenant, std::move(policy));
    const auto supervisor = std::make_shared<Supervisor>(fleet_, std::move(sandbox), std::move(env),
                                                         std::move(held), Admission::Shares{});
    supervisor->come_from(std::move(source));
    supervisor->recall_holders(std::move(holders[id]));
    for (const Operation& operation : queue) supervisor->notice(operation);
    fleet_.supervisors.emplace(id, supervisor);
    recoveries.push_back(supervisor->recover(std::move(lives[id])));
    lives.erase(id);
  }
  // A row is written before its disk and erased after it, so these come from a database that was replaced.
  for (const auto& [id, unknown] : lives) {
    log::warning("keeping the disk of {}, which the database does not know", id.text());
    for (const Life& life : unknown) {
      if (life.has_vm) recoveries.push_back(cut_off(fleet_.node, life.sandbox));
    }
  }
  co_await run_all(recoveries);
  for (const auto& [id, supervisor] : std::map{fleet_.supervisors})
    fleet_.tasks.spawn(fleet_.supervise(supervisor));
  co_return Result<>{};
}

Task<Result<>> Sandboxes::shut_down(OnExit exit) {
  fleet_.exit = exit;
  fleet_.admission.close();
  for (const auto& [id, supervisor] : fleet_.supervisors) supervisor->notice_exit();
  co_await fleet_.pumps.cancel_and_join();
  co_await fleet_.tasks.join();
  if (exit == OnExit::kKeep) co_return Result<>{};

  std::vector<std::shared_ptr<Supervisor>> waiting;
  waiting.reserve(fleet_.supervisors.size());
  for (const auto& [id, supervisor] : fleet_.supervisors) waiting.push_back(supervisor);
  size_t failures = 0;
  std::vector<Task<>> workers;
  while (workers.size() < kSuspendsAtOnce) workers.push_back(suspend_each(waiting, failures));
  co_await run_all(workers);
  co_await fleet_.tasks.join();  // A log may still be catching up.
  if (failures == 0) co_return Result<>{};
  co_return fail(Code::kInternal,
                 "{} of the sandboxes could not be suspended, and are left running; see the log", failures);
}

}  // namespace airlock::control
