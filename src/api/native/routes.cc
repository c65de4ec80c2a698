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
       .credential = kApiKey,
       .handler = get_openapi,
       .operation_id = "getFullOpenApi",
       .summary = "Describe the API, which has no hidden routes",
       .reply = shape::object({})},
      {.method = "GET",
       .path = "/v1/info",
       .credential = kApiKey,
       .handler = get_info,
       .operation_id = "getInfo",
       .summary = "Give the version and the isolation level",
       .reply = schemas::info()},
      {.method = "GET",
       .path = "/v1/templates",
       .credential = kApiKey,
       .handler = list_templates,
       .operation_id = "listTemplates",
       .summary = "List templates",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::sandbox_template())},
      {.method = "GET",
       .path = "/v1/templates/{name}",
       .credential = kApiKey,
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
       .credential = kApiKey,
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
       .credential = kApiKey,
       .handler = list_sandboxes,
       .operation_id = "listSandboxes",
       .summary = "List sandboxes, newest first",
       .frozen = true,
       .parameters = {limit(), cursor(), {"name", shape::string(0, 256)}, metadata_filter()},
       .reply = schemas::page_of(schemas::sandbox())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}",
       .credential = kApiKey,
       .handler = get_sandbox,
       .operation_id = "getSandbox",
       .summary = "Get a sandbox",
       .frozen = true,
       .reply = schemas::sandbox()},
      {.method = "DELETE",
       .path = "/v1/sandboxes/{sandbox_id}",
       .credential = kApiKey,
       .handler = delete_sandbox,
       .operation_id = "deleteSandbox",
       .summary = "Delete a sandbox, and wait a while for it to go",
       .frozen = true,
       .parameters = {key(), wait()},
       .status = 202,
       .reply = schemas::operation_handle()},
      {.method = "GET",
       .path = "/v1/operations/{operation_id}",
       .credential = kApiKey,
       .handler = get_operation,
       .operation_id = "getOperation",
       .summary = "Get an operation",
       .frozen = true,
       .parameters = {wait()},
       .reply = schemas::operation()},
  };
}

std::vector<Route> session_routes() {
  return {
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/commands",
       .credential = kApiKey,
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
       .credential = kApiKey,
       .handler = create_process_session,
       .operation_id = "createProcessSession",
       .summary = "Create a command, as a session",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::create_command()},
       .status = 201,
       .reply = schemas::session()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/terminal-sessions",
       .credential = kApiKey,
       .handler = create_terminal_session,
       .operation_id = "createTerminalSession",
       .summary = "Create a terminal",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::create_terminal()},
       .status = 201,
       .reply = schemas::session()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/file-watch-sessions",
       .credential = kApiKey,
       .handler = create_watch_session,
       .operation_id = "createFileWatchSession",
       .summary = "Create a watch on a directory",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::create_watch()},
       .status = 201,
       .reply = schemas::session()},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/sessions",
       .credential = kApiKey,
       .handler = list_sessions,
       .operation_id = "listSessions",
       .summary = "List sessions, newest first",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::session())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/sessions/{session_id}",
       .credential = kApiKey,
       .handler = get_session,
       .operation_id = "getSession",
       .summary = "Get a session",
       .reply = schemas::session()},
      {.method = "DELETE",
       .path = "/v1/sandboxes/{sandbox_id}/sessions/{session_id}",
       .credential = kApiKey,
       .handler = revoke_session,
       .operation_id = "revokeSession",
       .summary = "Void a session's tokens and end its streams; its process goes on",
       .reply = schemas::session()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/sessions/{session_id}:token",
       .credential = kApiKey,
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
       .credential = kApiKey,
       .handler = list_processes,
       .operation_id = "listProcesses",
       .summary = "List running processes",
       .frozen = true,
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(schemas::process())},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/processes/{process_id}",
       .credential = kApiKey,
       .handler = get_process,
       .operation_id = "getProcess",
       .summary = "Get a process, running or finished",
       .frozen = true,
       .reply = schemas::process()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/processes/{process_id}:signal",
       .credential = kApiKey,
       .handler = signal_process,
       .operation_id = "signalProcess",
       .summary = "Signal a process",
       .frozen = true,
       .body = JsonBody{.schema = schemas::send_signal()},
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/processes/{process_id}:kill",
       .credential = kApiKey,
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
       .credential = kApiKey,
       .handler = stat_path,
       .operation_id = "statFile",
       .summary = "Describe a path",
       .body = JsonBody{.schema = schemas::stat_file()},
       .reply = shape::object({{"entry", schemas::file_info()}})},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:list",
       .credential = kApiKey,
       .handler = list_path,
       .operation_id = "listFiles",
       .summary = "List a directory",
       .body = JsonBody{.schema = schemas::list_files()},
       .reply = shape::object({{"entries", shape::array(schemas::file_info())}})},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:read",
       .credential = kApiKey,
       .handler = read_range,
       .operation_id = "readFile",
       .summary = "Read part of a file",
       .body = JsonBody{.schema = schemas::read_file()},
       .stream = kOctetStream},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:write",
       .credential = kApiKey,
       .handler = write_inline,
       .operation_id = "writeFile",
       .summary = "Replace a file, or append to it",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::write_file(), .most_bytes = kMostWriteBodyBytes},
       .reply = schemas::bytes_written()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:write_batch",
       .credential = kApiKey,
       .handler = write_batch,
       .operation_id = "writeFiles",
       .summary = "Write several files, in order, until one fails",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::write_files(), .most_bytes = kMostBatchBodyBytes},
       .reply = shape::object({{"files_written", shape::integer()}})},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:mkdir",
       .credential = kApiKey,
       .handler = make_path,
       .operation_id = "makeDirectory",
       .summary = "Make a directory",
       .body = JsonBody{.schema = schemas::make_directory()},
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:remove",
       .credential = kApiKey,
       .handler = remove_path,
       .operation_id = "removeFile",
       .summary = "Remove a file or a directory",
       .body = JsonBody{.schema = schemas::remove_file()},
       .reply = schemas::ok()},
      {.method = "POST",
       .path = "/v1/sandboxes/{sandbox_id}/files:rename",
       .credential = kApiKey,
       .handler = rename_path,
       .operation_id = "renameFile",
       .summary = "Rename a file or a directory",
       .parameters = {key()},
       .body = JsonBody{.schema = schemas::rename_file()},
       .reply = schemas::ok()},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/files",
       .credential = kApiKey,
       .handler = download,
       .operation_id = "downloadFile",
       .summary = "Download a file of any size",
       .parameters = {path(), {"user", schemas::user()}},
       .stream = kOctetStream},
      {.method = "PUT",
       .path = "/v1/sandboxes/{sandbox_id}/files",
       .credential = kApiKey,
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
  for (const auto group : {server_routes, sandbox_routes, session_routes, process_routes, file_routes}) {
    for (Route& route : group()) all.push_back(std::move(route));
  }
  return all;
}

}  // namespace airlock::api::native
