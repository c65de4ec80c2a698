#include "api/native/routes.h"

#include <limits>

#include "api/native/handlers.h"
#include "api/native/schemas.h"
#include "api/native/unsupported.h"

namespace airlock::api::native {
namespace {

using enum Credential;

Parameter key() {
  const Schema schema = shape::string(1, 1024).matching(R"(^[\t -~]+$)");
  return {kIdempotencyKey, schema.described("Makes the request safe to send again."), Parameter::In::kHeader};
}

Parameter last_event_id() {
  const Schema schema = shape::integer(0, std::numeric_limits<int64_t>::max());
  return {kLastEventId, schema.described("Continue just after this event."), Parameter::In::kHeader};
}

Parameter limit() {
  return {"limit", shape::integer(0, 65535).described("0 means 100; at most 1000 are given.")};
}

Parameter cursor() {
  return {"cursor", shape::string(1, 4096)
                        .matching(R"(^pc1_[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+$)")
                        .described("An earlier page's next_cursor.")};
}

Parameter wait() {
  return {"wait", shape::integer(0, kLongestOperationWait.count())
                      .described("Seconds to wait for the operation to end.")};
}

Parameter metadata_filter() {
  return {"metadata", shape::array(shape::string().matching("=")).described("KEY=VALUE; all must match.")};
}

Parameter path() { return {.name = "path", .schema = schemas::path(), .required = true}; }

Parameter mode() { return {"mode", shape::string().matching("^0?[0-7]{1,4}$").described("In octal.")}; }

std::vector<Route> server_routes() {
  return {
      {.method = "GET",
       .path = "/health",
       .credential = kNone,
       .handler = get_health,
       .operation_id = "getHealth",
       .summary = "Say that the server is up",
       .reply = schemas::health()},
      {.method = "GET",
       .path = "/openapi.json",
       .credential = kNone,
       .handler = get_openapi,
       .operation_id = "getOpenApi",
       .summary = "Describe the API",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/openapi-m1.json",
       .credential = kNone,
       .handler = get_frozen_openapi,
       .operation_id = "getFrozenOpenApi",
       .summary = "Describe the operations that SPACE has frozen",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/openapi-full.json",
       .handler = get_openapi,
       .operation_id = "getFullOpenApi",
       .summary = "Describe the API, which has no hidden routes",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/v1/info",
       .handler = get_info,
       .operation_id = "getInfo",
       .summary = "Give the version and the isolation level",
       .reply = schemas::info()},
      {.method = "GET",
       .path = "/v1/templates",
       .handler = list_templates,
       .operation_id = "listTemplates",
       .summary = "List templates",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::sandbox_template())},
      {.method = "GET",
       .path = "/v1/templates/{name}",
       .handler = get_template,
       .operation_id = "getTemplate",
       .summary = "Get a template",
       .reply = schemas::sandbox_template()},
  };
}

std::vector<Route> sandbox_routes() {
  return {
      {.method = "POST",
       .path = "/v1/sandboxes",
       .handler = create_sandbox,
       .operation_id = "createSandbox",
       .summary = "Create a sandbox, and wait a while for it to run",
       .frozen = true,
       .parameters = {key(), wait()},
       .body = JsonBody{.schema = schemas::create_sandbox(), .screen = refuse_unsupported_fields},
       .status = 202,
       .reply = schemas::operation_handle()},
      {.method = "GET",
       .path = "/v1/sandboxes",
       .handler = list_sandboxes,
       .operation_id = "listSandboxes",
       .summary = "List sandboxes, newest first",
       .frozen = true,
       .parameters = {limit(), cursor(), {"name", shape::string(0, 256)}, metadata_filter()},
       .reply = schemas::page_of(schemas::sandbox())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}",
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
       .handler = get_operation,
       .operation_id = "getOperation",
       .summary = "Get an operation",
       .frozen = true,
       .parameters = {wait()},
       .reply = schemas::operation()},
  };
}

// Queues an operation, and waits a while for it to end.
Route action(Route route) {
  route.method = "POST";
  route.parameters = {key(), wait()};
  route.status = 202;
  route.reply = schemas::operation_handle();
  return route;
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
                               .screen = refuse_unsupported_changes}}),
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
       .body = JsonBody{.schema = schemas::update_sandbox(), .screen = refuse_unsupported_changes},
       .status = 202,
       .reply = schemas::operation_handle()},
  };
}

std::vector<Route> snapshot_routes() {
  return {
      {.method = "GET",
       .path = "/v1/snapshots",
       .handler = list_snapshots,
       .operation_id = "listSnapshots",
       .summary = "List snapshots, newest first",
       .parameters = {limit(), cursor(), {"sandbox_id", schemas::sandbox_id()}},
       .reply = schemas::page_of(schemas::snapshot())},
      {.method = "GET",
       .path = "/v1/snapshots/{snapshot_id}",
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
       .handler = list_sandbox_snapshots,
       .operation_id = "listSandboxSnapshots",
       .summary = "List a sandbox's snapshots, newest first",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::snapshot())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/snapshots/{snapshot_id}",
       .handler = get_sandbox_snapshot,
       .operation_id = "getSandboxSnapshot",
       .summary = "Get one of a sandbox's snapshots",
       .reply = schemas::snapshot()},
  };
}

std::vector<Route> session_routes() {
  return {
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/commands",
       .handler = create_command,
       .operation_id = "createCommand",
       .summary = "Create a command; with Accept: text/event-stream, also start it and stream it",
       .frozen = true,
       .parameters = {key(), last_event_id()},
       .body = JsonBody{.schema = schemas::create_command()},
       .status = 201,
       .reply = schemas::command(),
       .stream = kEventStream},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/process-sessions",
       .handler = create_process_session,
       .operation_id = "createProcessSession",
       .summary = "Create a command, as a session",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::create_command()},
       .status = 201,
       .reply = schemas::session()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/terminal-sessions",
       .handler = create_terminal_session,
       .operation_id = "createTerminalSession",
       .summary = "Create a terminal",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::create_terminal()},
       .status = 201,
       .reply = schemas::session()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/file-watch-sessions",
       .handler = create_watch_session,
       .operation_id = "createFileWatchSession",
       .summary = "Create a watch on a directory",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::create_watch()},
       .status = 201,
       .reply = schemas::session()},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/sessions",
       .handler = list_sessions,
       .operation_id = "listSessions",
       .summary = "List sessions, newest first",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::session())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/sessions/{session_id}",
       .handler = get_session,
       .operation_id = "getSession",
       .summary = "Get a session",
       .reply = schemas::session()},
      {.method = "DELETE",
       .path = "/v1/sandboxes/{sandbox_id}/sessions/{session_id}",
       .handler = revoke_session,
       .operation_id = "revokeSession",
       .summary = "Void a session's tokens and end its streams; its process goes on",
       .reply = schemas::session()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/sessions/{session_id}:token",
       .handler = create_attach_token,
       .operation_id = "createAttachToken",
       .summary = "Get a fresh attach token",
       .reply = schemas::session()},
      {.method = "GET",
       .path = "/v1/sessions/{session_id}/events",
       .credential = kAttachToken,
       .handler = stream_events,
       .operation_id = "streamSessionEvents",
       .summary = "Stream a session's events; the first attach starts its process",
       .frozen = true,
       .parameters = {last_event_id()},
       .stream = kEventStream},
      {.method = "GET",
       .path = "/v1/sessions/{session_id}/attach",
       .credential = kAttachTokenOrFirstFrame,
       .handler = attach_socket,
       .operation_id = "attachSession",
       .summary = "Attach over a WebSocket, with input",
       .parameters = {last_event_id()},
       .status = 101},
  };
}

std::vector<Route> process_routes() {
  return {
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/processes",
       .handler = list_processes,
       .operation_id = "listProcesses",
       .summary = "List running processes",
       .frozen = true,
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::process())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/processes/{process_id}",
       .handler = get_process,
       .operation_id = "getProcess",
       .summary = "Get a process, running or finished",
       .frozen = true,
       .reply = schemas::process()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/processes/{process_id}:signal",
       .handler = signal_process,
       .operation_id = "signalProcess",
       .summary = "Signal a process",
       .frozen = true,
       .body = JsonBody{.schema = schemas::send_signal()},
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/processes/{process_id}:kill",
       .handler = kill_process,
       .operation_id = "killProcess",
       .summary = "Kill a process and its descendants",
       .frozen = true,
       .reply = schemas::ok()},
  };
}

std::vector<Route> file_routes() {
  return {
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:stat",
       .handler = stat_path,
       .operation_id = "statFile",
       .summary = "Describe a path",
       .body = JsonBody{.schema = schemas::stat_file()},
       .reply = shape::object({{"entry", schemas::file_info()}})},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:list",
       .handler = list_path,
       .operation_id = "listFiles",
       .summary = "List a directory",
       .body = JsonBody{.schema = schemas::list_files()},
       .reply = shape::object({{"entries", shape::array(schemas::file_info())}})},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:read",
       .handler = read_range,
       .operation_id = "readFile",
       .summary = "Read part of a file",
       .body = JsonBody{.schema = schemas::read_file()},
       .stream = kOctetStream},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:write",
       .handler = write_inline,
       .operation_id = "writeFile",
       .summary = "Replace a file, or append to it",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::write_file(), .most_bytes = kMostWriteBodyBytes},
       .reply = schemas::bytes_written()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:write_batch",
       .handler = write_batch,
       .operation_id = "writeFiles",
       .summary = "Write several files, in order, until one fails",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::write_files(), .most_bytes = kMostBatchBodyBytes},
       .reply = shape::object({{"files_written", shape::integer()}})},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:mkdir",
       .handler = make_path,
       .operation_id = "makeDirectory",
       .summary = "Make a directory",
       .body = JsonBody{.schema = schemas::make_directory()},
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:remove",
       .handler = remove_path,
       .operation_id = "removeFile",
       .summary = "Remove a file or a directory",
       .body = JsonBody{.schema = schemas::remove_file()},
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:rename",
       .handler = rename_path,
       .operation_id = "renameFile",
       .summary = "Rename a file or a directory",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::rename_file()},
       .reply = schemas::ok()},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/files",
       .handler = download,
       .operation_id = "downloadFile",
       .summary = "Download a file of any size",
       .parameters = {path(), {"user", schemas::user()}},
       .stream = kOctetStream},
      {.method = "PUT",
       .path = "/v1/sandboxes/{sandbox_id}/files",
       .handler = upload,
       .operation_id = "uploadFile",
       .summary = "Replace a file of any size, atomically",
       .parameters = {path(), {"user", schemas::user()}, mode(), {"parents", shape::boolean()}},
       .raw_body = true,
       .reply = schemas::bytes_written()},
  };
}

}  // namespace

std::vector<Route> make_routes() {
  std::vector<Route> all;
  for (const auto group : {server_routes, sandbox_routes, lifecycle_routes, snapshot_routes, session_routes,
                           process_routes, file_routes}) {
    for (Route& route : group()) all.push_back(std::move(route));
  }
  return all;
}

}  // namespace airlock::api::native
