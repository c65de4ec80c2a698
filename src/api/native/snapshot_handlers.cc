// Snapshots, on their own and under their sandbox.
#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalSnapshotJsonBytes = 512;

control::Snapshots& snapshots(Call& call) { return call.services.control.snapshots(); }

Result<SnapshotId> snapshot_id(const Call& call) {
  return read_id<SnapshotId>("snapshot_id", call.match.parameter("snapshot_id"));
}

Task<Result<>> send_page(Call& call, std::optional<SandboxId> sandbox) {
  CO_TRY(const auto page, co_await snapshots(call).list(call.tenant, {.sandbox = sandbox}, call.page()));
  co_return co_await reply_with_page(call, page, kTypicalSnapshotJsonBytes, snapshot_json);
}

}  // namespace

Task<Result<>> list_snapshots(Call& call) {
  const auto text = call.text("sandbox_id");
  if (!text) co_return co_await send_page(call, std::nullopt);
  CO_TRY(const SandboxId sandbox, read_id<SandboxId>("sandbox_id", *text));
  co_return co_await send_page(call, sandbox);
}

Task<Result<>> list_sandbox_snapshots(Call& call) {
  CO_TRY(call.services.control.sandboxes().find(call.tenant, call.sandbox));
  co_return co_await send_page(call, call.sandbox);
}

Task<Result<>> get_snapshot(Call& call) {
  CO_TRY(const SnapshotId id, snapshot_id(call));
  CO_TRY(const Snapshot snapshot, co_await snapshots(call).get(call.tenant, id));
  co_return co_await call.reply(snapshot_json(snapshot));
}

Task<Result<>> get_sandbox_snapshot(Call& call) {
  CO_TRY(call.services.control.sandboxes().find(call.tenant, call.sandbox));
  CO_TRY(const SnapshotId id, snapshot_id(call));
  CO_TRY(const Snapshot snapshot, co_await snapshots(call).get(call.tenant, id));
  if (snapshot.sandbox != call.sandbox) co_return no_such_snapshot(id.text());
  co_return co_await call.reply(snapshot_json(snapshot));
}

Task<Result<>> delete_snapshot(Call& call) {
  CO_TRY(const SnapshotId id, snapshot_id(call));
  CO_TRY(co_await snapshots(call).remove(call.tenant, id));
  co_return co_await call.reply(ok_json());
}

// Damage is an answer, and not an error.
Task<Result<>> verify_snapshot(Call& call) {
  CO_TRY(const SnapshotId id, snapshot_id(call));
  CO_TRY(const auto problem, co_await snapshots(call).verify(call.tenant, id));
  co_return co_await call.reply(
      Json::object({{"snapshot_id", id.text()}, {"ok", !problem}, {"problem", problem}}));
}

}  // namespace airlock::api::native
