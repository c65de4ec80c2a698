// Files in a sandbox.
#include "api/native/handlers.h"
#include "api/native/parameters.h"
#include "api/native/schemas.h"

namespace airlock::api::native {
namespace {

Parameter path() { return {.name = "path", .schema = schemas::path(), .required = true}; }

}  // namespace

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
       .parameters =
           {path(), {"user", schemas::user()}, {"mode", schemas::mode()}, {"parents", shape::boolean()}},
       .raw_body = true,
       .reply = schemas::bytes_written()},
  };
}

}  // namespace airlock::api::native
