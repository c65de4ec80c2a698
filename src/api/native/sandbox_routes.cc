// Sandboxes, the actions on them, and their snapshots.
#include "api/native/handlers.h"
#include "api/native/parameters.h"
#include "api/native/schemas.h"
#include "api/native/unsupported.h"

namespace airlock::api::native {
namespace {

Parameter metadata_filter() {
  return {"metadata", shape::array(shape::string().matching("=")).described("KEY=VALUE; all must match.")};
}

// Queues an operation, and waits a while for it to end.
Route action(Route route) {
  route.method = "POST";
  route.parameters = {key(), wait()};
  route.status = 202;
  route.reply = schemas::operation_handle();
  return route;
}

}  // namespace

std::vector<Route> sandbox_routes() {
  return {
      {.method = "POST",
       .path = "/v1/sandboxes",
       .handler = create_sandbox,
       .operation_id = "createSandbox",
       .summary = "Create a sandbox, and wait a while for it to run",
       .frozen = true,
       .parameters = {key(), wait()},
       .body =
           JsonBody{
               .schema = schemas::create_sandbox(), .screen = refuse_unsupported_fields, .has_policy = true},
       .status = 202,
       .reply = schemas::operation_handle()},
      {.method = "GET",
       .path = "/v1/sandboxes",
       .role = Role::kReadOnly,
       .handler = list_sandboxes,
       .operation_id = "listSandboxes",
       .summary = "List sandboxes, newest first",
       .frozen = true,
       .parameters = {limit(), cursor(), {"name", shape::string(0, 256)}, metadata_filter()},
       .reply = schemas::page_of(schemas::sandbox())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}",
       .role = Role::kReadOnly,
       .handler = get_sandbox,
       .operation_id = "getSandbox",
       .summary = "Get a sandbox",
       .frozen = true,
       .reply = schemas::sandbox()},
      {.method = "DELETE",
       .path = "/v1/sandboxes/{sandbox_id}",
       .handler = submit_plain<OperationKind::kDelete>,
       .operation_id = "deleteSandbox",
       .summary = "Delete a sandbox, and wait a while for it to go",
       .frozen = true,
       .parameters = {key(), wait()},
       .status = 202,
       .reply = schemas::operation_handle()},
      {.method = "GET",
       .path = "/v1/operations/{operation_id}",
       .role = Role::kReadOnly,
       .handler = get_operation,
       .operation_id = "getOperation",
       .summary = "Get an operation",
       .frozen = true,
       .parameters = {wait()},
       .reply = schemas::operation()},
  };
}

std::vector<Route> lifecycle_routes() {
  using enum OperationKind;
  return {
      action({.path = "/v1/sandboxes/{sandbox_id}:pause",
              .handler = submit_plain<kPause>,
              .operation_id = "pauseSandbox",
              .summary = "Freeze a sandbox, in memory",
              .frozen = true}),
      action({.path = "/v1/sandboxes/{sandbox_id}:resume",
              .handler = submit_plain<kResume>,
              .operation_id = "resumeSandbox",
              .summary = "Undo a pause"}),
      action({.path = "/v1/sandboxes/{sandbox_id}:suspend",
              .handler = submit_plain<kSuspend>,
              .operation_id = "suspendSandbox",
              .summary = "Save a sandbox's memory and disk, and free its VM",
              .frozen = true}),
      action({.path = "/v1/sandboxes/{sandbox_id}:wake",
              .handler = submit_plain<kWake>,
              .operation_id = "wakeSandbox",
              .summary = "Undo a pause or a suspend",
              .frozen = true}),
      action({.path = "/v1/sandboxes/{sandbox_id}:restore",
              .handler = submit_plain<kRestore>,
              .operation_id = "restoreSandbox",
              .summary = "Undo a suspend"}),
      action({.path = "/v1/sandboxes/{sandbox_id}:stop",
              .handler = submit_plain<kStop>,
              .operation_id = "stopSandbox",
              .summary = "End a sandbox's processes, and keep its disk"}),
      action({.path = "/v1/sandboxes/{sandbox_id}:kill",
              .handler = submit_plain<kKill>,
              .operation_id = "killSandbox",
              .summary = "The same as a stop"}),
      action({.path = "/v1/sandboxes/{sandbox_id}:start",
              .handler = submit_plain<kStart>,
              .operation_id = "startSandbox",
              .summary = "Boot a stopped, failed or suspended sandbox from its disk"}),
      action({.path = "/v1/sandboxes/{sandbox_id}:checkpoint",
              .handler = checkpoint_sandbox,
              .operation_id = "checkpointSandbox",
              .summary = "Take a snapshot, and go on",
              .body = JsonBody{.schema = schemas::checkpoint_sandbox(), .required = false}}),
      action({.path = "/v1/sandboxes/{sandbox_id}:rollback",
              .handler = roll_back_sandbox,
              .operation_id = "rollbackSandbox",
              .summary = "Return a sandbox to one of its snapshots",
              .body = JsonBody{.schema = schemas::roll_back_sandbox()}}),
      action({.path = "/v1/sandboxes/{sandbox_id}:fork",
              .handler = fork_sandbox,
              .operation_id = "forkSandbox",
              .summary = "Copy a sandbox, with its memory and processes",
              .body = JsonBody{.schema = schemas::fork_sandbox(),
                               .required = false,
                               .screen = refuse_unsupported_changes,
                               .has_policy = true}}),
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}:set_timeout",
       .handler = set_timeout,
       .operation_id = "setSandboxTimeout",
       .summary = "Set the idle timeout, and restart its clock",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::set_timeout()},
       .reply = schemas::timeout()},
      {.method = "PATCH",
       .path = "/v1/sandboxes/{sandbox_id}",
       .handler = update_sandbox,
       .operation_id = "updateSandbox",
       .summary = "Change a sandbox's metadata or policies",
       .parameters = {key(), wait()},
       .body =
           JsonBody{
               .schema = schemas::update_sandbox(), .screen = refuse_unsupported_changes, .has_policy = true},
       .status = 202,
       .reply = schemas::operation_handle()},
  };
}

std::vector<Route> snapshot_routes() {
  return {
      {.method = "GET",
       .path = "/v1/snapshots",
       .role = Role::kReadOnly,
       .handler = list_snapshots,
       .operation_id = "listSnapshots",
       .summary = "List snapshots, newest first",
       .parameters = {limit(), cursor(), {"sandbox_id", schemas::sandbox_id()}},
       .reply = schemas::page_of(schemas::snapshot())},
      {.method = "GET",
       .path = "/v1/snapshots/{snapshot_id}",
       .role = Role::kReadOnly,
       .handler = get_snapshot,
       .operation_id = "getSnapshot",
       .summary = "Get a snapshot",
       .reply = schemas::snapshot()},
      {.method = "DELETE",
       .path = "/v1/snapshots/{snapshot_id}",
       .handler = delete_snapshot,
       .operation_id = "deleteSnapshot",
       .summary = "Delete a snapshot",
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/snapshots/{snapshot_id}:verify",
       .handler = verify_snapshot,
       .operation_id = "verifySnapshot",
       .summary = "Read and authenticate all of a snapshot",
       .reply = schemas::verification()},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/snapshots",
       .role = Role::kReadOnly,
       .handler = list_sandbox_snapshots,
       .operation_id = "listSandboxSnapshots",
       .summary = "List a sandbox's snapshots, newest first",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::snapshot())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/snapshots/{snapshot_id}",
       .role = Role::kReadOnly,
       .handler = get_sandbox_snapshot,
       .operation_id = "getSandboxSnapshot",
       .summary = "Get one of a sandbox's snapshots",
       .reply = schemas::snapshot()},
  };
}

}  // namespace airlock::api::native
