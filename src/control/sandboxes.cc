#include "control/sandboxes.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "control/supervisor.h"
#include "model/template_ref.h"
#include "store/housekeeping.h"
#include "store/idempotency.h"
#include "store/operations.h"
#include "store/sandboxes.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;
using enum SandboxState;

Result<std::optional<Operation>> replay(Database& db, const store::Request& request) {
  TRY(const auto id, store::find_replay(db, request));
  if (!id) return std::nullopt;
  return store::get_operation(db, request.tenant, *id);
}

Result<Operation> begin_operation(Database& db, const store::Request& request, SandboxId sandbox,
                                  OperationKind kind) {
  Operation operation{.id = OperationId::random(),
                      .tenant = request.tenant,
                      .sandbox = sandbox,
                      .kind = kind,
                      .created_at = request.now};
  TRY(store::insert_operation(db, operation));
  TRY(store::record_replay(db, request, operation.id.text()));
  return operation;
}

Result<Operation> record_delete(Database& db, const store::Request& request) {
  TRY(const auto earlier, replay(db, request));
  if (earlier) return *earlier;

  const SandboxId id = *request.target;
  TRY(const SandboxState state, store::get_sandbox_state(db, request.tenant, id));
  TRY(const auto unfinished, store::find_unfinished_operation(db, request.tenant, id));
  if (unfinished && unfinished->kind == OperationKind::kDeleteSandbox) {
    TRY(store::record_replay(db, request, unfinished->id.text()));
    return *unfinished;
  }
  TRY(store::finish_operation(db, request.tenant, id, OperationState::kCanceled, "the sandbox was deleted",
                              request.now));
  TRY(store::move_sandbox(db, request.tenant, id, {.from = state, .to = kDeleting}, request.now));
  return begin_operation(db, request, id, OperationKind::kDeleteSandbox);
}

struct Leftover {
  Sandbox sandbox;
  std::optional<OperationId> operation;
};

// Every sandbox, once those whose VMs went with the last server are marked as failed.
Result<std::vector<Leftover>> settle_leftovers(Database& db, Time now) {
  TRY(auto sandboxes, store::all_sandboxes(db));
  std::vector<Leftover> leftovers;
  for (Sandbox& sandbox : sandboxes) {
    if (sandbox.state == kCreating || sandbox.state == kRunning || sandbox.state == kStopping) {
      const SandboxFailure failure{.reason = fmt::format("the server ended abruptly while the sandbox was {}",
                                                         name_of(sandbox.state))};
      TRY(store::move_sandbox(db, sandbox.tenant, sandbox.id, {sandbox.state, kFailed, failure}, now));
      TRY(store::finish_operation(db, sandbox.tenant, sandbox.id, OperationState::kFailed, failure.reason,
                                  now));
      sandbox.state = kFailed;
    }
    TRY(const auto operation, store::find_unfinished_operation(db, sandbox.tenant, sandbox.id));
    leftovers.push_back(
        {std::move(sandbox), operation.transform([](const Operation& found) { return found.id; })});
  }
  return leftovers;
}

}  // namespace

Sandboxes::Sandboxes(const Executor& executor, store::Store& store, Node& node, Clock& clock,
                     const NodeInfo& info, const AdmissionOptions& options)
    : store_{store},
      node_{node},
      clock_{clock},
      admission_wait_{options.wait},
      admission_{clock, info, options},
      tasks_{executor} {}

Sandboxes::~Sandboxes() = default;

Task<Result<Operation>> Sandboxes::create(TenantId tenant, SandboxSpec spec,
                                          std::optional<Idempotency> idempotency) {
  CO_TRY(validate(spec));
  const Time deadline = clock_.now() + admission_wait_;

  // Requests with one key take turns, so that a later one replays the first and does not compete with it for
  // room.
  Mutex::Lock turn;
  if (idempotency) {
    CO_TRY(validate(*idempotency));
    turn = co_await creates_.lock(full_key(tenant, *idempotency));
    const store::Request request{.tenant = tenant, .idempotency = idempotency, .now = clock_.now()};
    CO_TRY(const auto earlier, co_await store_.read([&](Database& db) { return replay(db, request); }));
    if (earlier) co_return *earlier;
  }
  co_return co_await admit_and_record(std::move(tenant), std::move(spec), std::move(idempotency), deadline);
}

Task<Result<Operation>> Sandboxes::admit_and_record(TenantId tenant, SandboxSpec spec,
                                                    std::optional<Idempotency> idempotency, Time deadline) {
  CO_TRY(const NodeInfo node, co_await node_.info());
  CO_TRY(const Template chosen, resolve_template(spec.template_ref, node.templates));
  const Resources resources = spec.resources.or_defaults(chosen.resources);
  CO_TRY(auto shares, co_await admission_.admit(resources, deadline));

  const store::Request request{.tenant = tenant, .idempotency = idempotency, .now = clock_.now()};
  const Sandbox sandbox{.id = SandboxId::random(),
                        .tenant = tenant,
                        .name = spec.name,
                        .template_ref = spec.template_ref,
                        .template_digest = chosen.digest,
                        .requested = spec.resources,
                        .resources = resources,
                        .metadata = spec.metadata,
                        .isolation = node.isolation,
                        .created_at = request.now,
                        .updated_at = request.now};
  CO_TRY(const Operation operation,
         co_await store_.write(Survives::kPowerCut, [&](Database& db) -> Result<Operation> {
           TRY(store::insert_sandbox(db, sandbox, spec.env));
           return begin_operation(db, request, sandbox.id, OperationKind::kCreateSandbox);
         }));
  adopt(sandbox, operation.id, std::move(spec.env), std::move(shares));
  co_return operation;
}

void Sandboxes::adopt(const Sandbox& sandbox, std::optional<OperationId> operation, Environment env,
                      Admission::Shares shares) {
  const auto supervisor = std::make_shared<Supervisor>(store_, node_, clock_, sandbox, operation,
                                                       std::move(env), std::move(shares));
  if (shutting_down_) supervisor->shut_down();
  supervisors_.emplace(sandbox.id, supervisor);
  tasks_.spawn(supervise(supervisor));
}

Task<> Sandboxes::supervise(std::shared_ptr<Supervisor> supervisor) {
  co_await supervisor->run();
  if (supervisor->gone()) supervisors_.erase(supervisor->ref().id);
}

Task<Result<Operation>> Sandboxes::remove(TenantId tenant, SandboxId id,
                                          std::optional<Idempotency> idempotency) {
  if (idempotency) CO_TRY(validate(*idempotency));
  if (shutting_down_) co_return shutting_down();
  const store::Request request{
      .tenant = tenant, .idempotency = idempotency, .target = id, .now = clock_.now()};
  CO_TRY(const Operation operation,
         co_await store_.write_even_if_full([&](Database& db) { return record_delete(db, request); }));
  if (const auto supervisor = find(tenant, id); supervisor && !operation.finished()) {
    (*supervisor)->notice_delete(operation.id);
  }
  co_return operation;
}

Task<Result<Sandbox>> Sandboxes::get(TenantId tenant, SandboxId id) {
  co_return co_await store_.read([&](Database& db) { return store::get_sandbox(db, tenant, id); });
}

Task<Result<Page<Sandbox>>> Sandboxes::list(TenantId tenant, SandboxFilter filter, PageRequest page) {
  CO_TRY(validate(filter));
  co_return co_await store_.read(
      [&](Database& db) { return store::list_sandboxes(db, tenant, filter, page); });
}

Task<Result<Operation>> Sandboxes::get_operation(TenantId tenant, OperationId id) {
  co_return co_await store_.read([&](Database& db) { return store::get_operation(db, tenant, id.text()); });
}

Task<Result<Operation>> Sandboxes::wait_for_operation(TenantId tenant, OperationId id, Duration limit) {
  CO_TRY(const Operation operation, co_await get_operation(tenant, id));
  const auto supervisor = find(tenant, operation.sandbox);
  if (operation.finished() || !supervisor || limit <= 0s) co_return operation;
  co_await race((*supervisor)->wait_for(id), clock_.sleep(limit));
  co_return co_await get_operation(tenant, id);
}

Result<std::shared_ptr<Supervisor>> Sandboxes::find(const TenantId& tenant, SandboxId id) const {
  const auto found = supervisors_.find(id);
  if (found == supervisors_.end() || found->second->tenant() != tenant) return no_such_sandbox(id);
  return found->second;
}

Task<> Sandboxes::wait_until_idle() {
  const auto is_active = [](const auto& entry) {
    return entry.second->state() == kCreating || entry.second->state() == kRunning;
  };
  while (true) {
    const auto found = std::ranges::find_if(supervisors_, is_active);
    if (found == supervisors_.end()) co_return;
    const auto supervisor = found->second;
    co_await supervisor->wait_while(supervisor->state());
  }
}

Task<Result<>> Sandboxes::recover() {
  CO_TRY(const auto disks, co_await node_.list());
  CO_TRY(const auto leftovers, co_await store_.write_even_if_full(
                                   [now = clock_.now()](Database& db) { return settle_leftovers(db, now); }));

  std::set<SandboxId> orphans{disks.begin(), disks.end()};
  for (const Leftover& leftover : leftovers) orphans.erase(leftover.sandbox.id);
  // A row is written before its disk and erased after it, so these come from a database that was replaced.
  for (const SandboxId id : orphans)
    log::warning("keeping the disk of {}, which the database does not know", id.text());

  for (const auto& [sandbox, operation] : leftovers) {
    adopt(sandbox, operation, {}, {.disk = admission_.hold_disk(sandbox.resources.disk_mib)});
  }
  co_return Result<>{};
}

Task<Result<>> Sandboxes::shut_down() {
  shutting_down_ = true;
  admission_.close();
  for (const auto& [id, supervisor] : supervisors_) supervisor->shut_down();
  co_await tasks_.join();
  const auto failures =
      std::ranges::count_if(supervisors_, [](const auto& entry) { return entry.second->failed_to_stop(); });
  if (failures > 0)
    co_return fail(Code::kInternal, "{} of the sandboxes could not be stopped; see the log", failures);
  co_return Result<>{};
}

}  // namespace airlock::control
