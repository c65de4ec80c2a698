#include "api/native/schemas.h"

#include <limits>

#include "api/native/limits.h"
#include "api/native/policies.h"
#include "model/resources.h"
#include "model/snapshot.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema environment(std::string_view key_pattern) {
  return map(string(0, 8192), 256)
      .with_keys(string(1, 128).matching(key_pattern))
      .described("At most 65536 bytes in all. Never returned.");
}

Schema metadata() {
  return map(scalar(1024), 64).with_keys(string(0, 128)).described("At most 16384 bytes in all.");
}

Schema argv() {
  return array(string(0, 256 * kKiB), 1, 4096).described("Run without a shell. At most 262144 bytes in all.");
}

// What commands and terminals have in common, after `own`.
Schema process_request(std::vector<Property> own) {
  own.push_back(maybe("cwd", string(1, 4096).matching(R"(^[^\x00-\x1f\x7f]*$)")));
  own.push_back(maybe("env", environment("^[A-Za-z_][A-Za-z0-9_]*$")));
  own.push_back(maybe("user", user()));
  own.push_back(maybe("timeout", duration()));
  return object(std::move(own));
}

Schema file_request(std::string_view name, std::vector<Property> own) {
  own.push_back(maybe("user", user()));
  return object(std::move(own)).named(name);
}

Schema sandbox_environment() { return environment(R"(^[^=\x00]+$)"); }

// A request that can also set what happens to a sandbox unasked.
Schema with_lifecycle(std::vector<Property> own) {
  for (Property& property : lifecycle_properties()) own.push_back(std::move(property));
  return object(std::move(own));
}

Schema operation_state() { return one_of({"queued", "running", "succeeded", "failed", "canceled"}); }
Schema isolation() { return one_of({"firecracker", "qemu-kvm", "qemu-emulated"}); }
Schema session_state() { return one_of({"pending", "open", "closed", "revoked", "failed"}); }
Schema details() { return array(object({{"key", string()}, {"value", string()}})); }

Schema attach() {
  return object({{"url", string()},
                 {"events_url", string().or_null()},
                 {"token", string().matching("^dpt_[0-9a-f]{64}$")},
                 {"expires_at", time()},
                 {"token_transport", array(string())}})
      .named("Attach");
}

}  // namespace

#define AIRLOCK_UUID_PATTERN "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
Schema sandbox_id() { return string().matching("^sbx_" AIRLOCK_UUID_PATTERN "$"); }
Schema operation_id() { return string().matching("^op_" AIRLOCK_UUID_PATTERN "$"); }
Schema snapshot_id() { return string().matching("^snap_" AIRLOCK_UUID_PATTERN "$"); }
Schema build_id() { return string().matching("^bld_" AIRLOCK_UUID_PATTERN "$"); }
Schema session_id() { return string().matching("^(proc|term|watch|port)_" AIRLOCK_UUID_PATTERN "$"); }
Schema key_id() { return string().matching("^key_" AIRLOCK_UUID_PATTERN "$"); }
#undef AIRLOCK_UUID_PATTERN

Schema duration() {
  return string(1, 24).matching(R"(^[0-9]+(\.[0-9]+)?[smhd]$)").described("Positive, as in 30s or 1.5m.");
}

Schema path() { return string(1, 4095).described("A relative path starts at the user's home."); }
Schema port() { return integer(1, 65535); }
Schema user() { return string(1, 64).described("A name or a uid in the sandbox; by default, `user`."); }
Schema base64() { return string().matching("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"); }
Schema signal_number() { return integer(1, 64); }
Schema terminal_size() {
  return object({{"cols", integer(1, 65535)}, {"rows", integer(1, 65535)}}).named("TerminalSize");
}

Schema mode() { return string().matching("^0?[0-7]{1,4}$").described("In octal."); }

Schema resources() {
  const Schema amount = integer().or_null();
  return object({{"vcpu", amount}, {"memory_mib", amount}, {"disk_mib", amount}}).named("Resources");
}

Schema requested_resources() {
  const Resources& least = kLeastResources;
  const Resources& most = kMostResources;
  return object({maybe("vcpu", integer(least.vcpu, most.vcpu)),
                 maybe("memory_mib", integer(least.memory_mib, most.memory_mib)),
                 maybe("disk_mib", integer(least.disk_mib, most.disk_mib))});
}

Schema create_sandbox() {
  return with_lifecycle(
             {maybe("template",
                    string(1, 384)
                        .matching("^[A-Za-z0-9._-]+([:@][A-Za-z0-9_.:-]+)?$")
                        .described(
                            "name, name:tag or name@sha256:HEX. Required, without an image or a snapshot.")),
              maybe("image", image()), maybe("registry_login", registry_login()),
              maybe("snapshot", snapshot_id()),
              maybe("disk_only", boolean().described("Boot from the snapshot's disk, without its memory.")),
              maybe("runtime", one_of({"fc", "firecracker"})
                                   .described("Asks for a microVM; `isolation` tells which kind it got.")),
              maybe("name", string(0, 256)), maybe("env", sandbox_environment()),
              maybe("metadata", metadata()), maybe("network_policy", network_policy()),
              maybe("resources", requested_resources())})
      .named("CreateSandboxRequest");
}

Schema update_sandbox() {
  return with_lifecycle({maybe("metadata", metadata()), maybe("network_policy", network_policy_change())})
      .named("UpdateSandboxRequest")
      .described("Each field that is present replaces the old value, whole.");
}

Schema set_timeout() { return object({{"timeout", duration()}}).named("SetTimeoutRequest"); }

Schema checkpoint_sandbox() {
  return object({maybe("label", string(1, kMostLabelBytes))}).named("CheckpointRequest");
}

Schema roll_back_sandbox() {
  return object({{"snapshot_name",
                  string(1, kMostLabelBytes).described("An id, or a label: then the newest that has it.")},
                 maybe("disk_only", boolean()),
                 maybe("auto_restart", boolean().described("The sandbox runs afterwards either way."))})
      .named("RollbackRequest");
}

Schema fork_sandbox() {
  return with_lifecycle({maybe("count", integer(1, kMostForks)), maybe("name", string(0, 256)),
                         maybe("env", sandbox_environment()), maybe("metadata", metadata()),
                         maybe("network_policy", network_policy())})
      .named("ForkRequest")
      .described("How the children differ. env and metadata lie over the parent's, key by key.");
}

Schema create_command() {
  return process_request({{"command", argv()}, maybe("stdin", boolean()), maybe("pty", terminal_size())})
      .named("CreateCommandRequest");
}

Schema create_terminal() {
  return process_request({maybe("command", argv()), maybe("size", terminal_size())})
      .named("CreateTerminalRequest");
}

Schema create_watch() {
  return file_request("CreateFileWatchRequest", {{"path", path()}, maybe("recursive", boolean())});
}

Schema send_signal() { return object({{"signal", signal_number()}}).named("SignalRequest"); }

Schema stat_file() { return file_request("StatFileRequest", {{"path", path()}}); }

Schema list_files() {
  return file_request("ListFilesRequest", {{"path", path()}, maybe("depth", integer(1, 2048))});
}

Schema read_file() {
  return file_request("ReadFileRequest", {{"path", path()},
                                          {"length", integer(0, kMostInlineFileBytes)},
                                          maybe("offset", integer(0, std::numeric_limits<int64_t>::max()))});
}

Schema write_file() {
  return file_request("WriteFileRequest", {{"path", path()},
                                           {"data_base64", base64().described("At most 16 MiB, decoded.")},
                                           maybe("append", boolean()),
                                           maybe("parents", boolean())});
}

Schema write_files() {
  const Schema entry = object({{"path", path()}, {"data_base64", base64()}, maybe("append", boolean())});
  return file_request(
      "WriteFilesRequest",
      {{"entries", array(entry, 0, kMostBatchFiles).described("At most 3 MiB in all, decoded.")},
       maybe("parents", boolean())});
}

Schema make_directory() {
  return file_request("MakeDirectoryRequest",
                      {{"path", path()}, maybe("parents", boolean().described("True by default."))});
}

Schema remove_file() {
  return file_request("RemoveFileRequest", {{"path", path()}, maybe("recursive", boolean())});
}

Schema rename_file() {
  return file_request("RenameFileRequest", {{"old_path", path()}, {"new_path", path()}});
}

Schema page_of(Schema item) {
  return object({{"data", array(std::move(item))}, {"next_cursor", string().or_null()}});
}

Schema health() { return object({{"status", one_of({"ok"})}}).named("Health"); }

Schema info() {
  return object({{"version", string()}, {"isolation", isolation()}, {"vmm_version", string()}}).named("Info");
}

Schema ok() { return object({{"ok", boolean()}}).named("Ok"); }

Schema sandbox() {
  const Schema condition = object(
      {{"condition_type", string()}, {"status", string()}, {"reason", string()}, {"message", string()}});
  return with_lifecycle(
             {{"id", sandbox_id()},
              {"name", string().or_null()},
              {"state",
               one_of({"creating", "starting", "running", "pausing", "paused", "resuming", "suspending",
                       "suspended", "restoring", "stopping", "stopped", "failed", "deleting"})},
              {"isolation", isolation()},
              {"failure_code", string().or_null()},
              {"failure_reason", string().or_null()},
              {"console", string().or_null().described("The last lines from a failed sandbox's guest.")},
              {"conditions", array(condition)},
              {"template", string()},
              {"template_digest", string()},
              {"resources", resources()},
              {"effective_resources", resources()},
              {"metadata", metadata()},
              {"parent", object({{"sandbox_id", sandbox_id()}, {"snapshot_id", snapshot_id()}})
                             .or_null()
                             .described("What it was forked or created from.")},
              {"expires_at", time().or_null()},
              {"created_at", time()},
              {"updated_at", time()}})
      .named("Sandbox");
}

Schema timeout() {
  return object({{"sandbox_id", sandbox_id()}, {"idle_timeout", duration()}, {"expires_at", time()}})
      .named("Timeout");
}

Schema snapshot() {
  return object({{"id", snapshot_id()},
                 {"sandbox_id", sandbox_id()},
                 {"snapshot_type", one_of({"disk", "full"})},
                 {"state", one_of({"ready"})},
                 {"label", string().or_null()},
                 {"retention_tier", one_of({"checkpoint", "periodic", "suspend", "fork"})},
                 {"size_bytes", integer().described("What differs from its template.")},
                 {"stored_bytes", integer().described("What it added to the store.")},
                 {"resources", resources()},
                 {"template", string()},
                 {"template_digest", string()},
                 {"failure_reason", string().or_null()},
                 {"created_at", time()}})
      .named("Snapshot");
}

Schema verification() {
  return object({{"snapshot_id", snapshot_id()}, {"ok", boolean()}, {"problem", string().or_null()}})
      .named("Verification");
}

Schema operation() {
  const Schema problem = object({{"message", string()}}).or_null();
  const Schema child = object({{"sandbox_id", sandbox_id()},
                               {"operation_id", operation_id()},
                               {"state", operation_state()},
                               {"error", problem}});
  const Schema result = object({{"type", one_of({"sandbox", "fork"})},
                                maybe("sandbox_id", sandbox_id()),
                                maybe("state", string()),
                                maybe("action", string()),
                                maybe("snapshot_id", snapshot_id()),
                                maybe("controller_response", any()),
                                maybe("results", array(child))})
                            .described("A fork has `results`, and any other the rest.");
  return object({{"id", operation_id()},
                 {"kind", string().matching("^[a-z]+_sandbox$")},
                 {"state", operation_state()},
                 {"target_type", one_of({"sandbox"})},
                 {"target_id", sandbox_id()},
                 {"progress_message", string()},
                 {"terminal_error_code", string().or_null()},
                 {"terminal_error", problem},
                 {"result", result.or_null()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"started_at", time().or_null()},
                 {"completed_at", time().or_null()}})
      .named("Operation");
}

Schema operation_handle() {
  return object({{"operation_id", operation_id()},
                 {"sandbox_id", sandbox_id()},
                 maybe("operation", operation()),
                 maybe("sandbox", sandbox()),
                 maybe("snapshot", snapshot())})
      .named("OperationHandle")
      .described(
          "`operation` is present once it has ended, and `sandbox` for as long as that exists. "
          "`snapshot` is the one that it made, or rolled back to.");
}

Schema sandbox_template() {
  const Schema variant = object({{"reference", string()},
                                 {"content_hash", string()},
                                 {"build_id", build_id().or_null()},
                                 {"runtime", string()},
                                 {"arch", string()},
                                 {"built_at", time()},
                                 {"artifact_size_bytes", integer()},
                                 {"has_base_snapshot", boolean()},
                                 {"base_snapshot_size_bytes", integer().or_null()},
                                 {"snapshots", array(any())},
                                 {"resources", resources()}});
  return object({{"name", string()},
                 {"aliases", array(string())},
                 {"description", string()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"variants", array(variant)}})
      .named("Template");
}

Schema command() {
  return object({{"session_id", session_id()},
                 {"process_id", string()},
                 {"sandbox_id", sandbox_id()},
                 {"state", session_state()},
                 {"attach", attach()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"expires_at", time()}})
      .named("Command");
}

Schema session() {
  return object({{"id", session_id()},
                 {"sandbox_id", sandbox_id()},
                 {"kind", one_of({"process", "terminal", "file_watch", "port"})},
                 {"state", session_state()},
                 {"reconnect_count", integer()},
                 {"last_reconnect_reason", string().or_null()},
                 {"scopes", array(string())},
                 {"target_port", integer().or_null()},
                 {"target_protocol", string().or_null()},
                 {"target_path", string().or_null()},
                 {"attach", attach().or_null()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"expires_at", time()}})
      .named("Session");
}

Schema process() {
  return object({{"process_id", string()},
                 {"pid", integer()},
                 {"command", array(string())},
                 {"cwd", string().or_null()},
                 {"user", string().or_null()},
                 {"tag", string().or_null()},
                 maybe("state", one_of({"exited"})),
                 maybe("exit_code", integer()),
                 maybe("exit_status", one_of({"exited", "signaled", "timed_out"})),
                 maybe("ended_at", time()),
                 maybe("signal", integer())})
      .named("Process");
}

Schema file_info() {
  return object({{"path", string()},
                 {"name", string()},
                 {"file_type", one_of({"file", "directory", "symlink", "other"})},
                 {"size_bytes", integer()},
                 {"mode", integer().described("The permission bits, without the file's type.")},
                 {"modified_at", time()},
                 {"owner_uid", integer()},
                 {"owner_gid", integer()},
                 {"symlink_target", string().or_null()},
                 {"link_count", integer()}})
      .named("FileInfo");
}

Schema bytes_written() { return object({{"bytes_written", integer()}}).named("BytesWritten"); }

Schema error() {
  return object({{"code", string()},
                 {"message", string()},
                 {"request_id", string()},
                 {"retryable", boolean()},
                 {"details", details()}})
      .named("Error");
}

Schema data_plane_error() {
  const Schema inner = object(
      {{"code", string()}, {"message", string()}, {"retryable", boolean()}, maybe("details", details())});
  return object({{"error", inner}}).named("DataPlaneError");
}

}  // namespace airlock::api::native::schemas
