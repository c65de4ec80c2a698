#include "api/native/policies.h"
#include "api/native/schemas.h"
#include "model/sandbox.h"
#include "model/snapshot.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema metadata() {
  return map(scalar(1024), 64).with_keys(string(0, 128)).described("At most 16384 bytes in all.");
}

Schema sandbox_environment() { return environment(R"(^[^=\x00]+$)"); }

// A request that can also set what happens to a sandbox unasked.
Schema with_lifecycle(std::vector<Property> own) {
  for (Property& property : lifecycle_properties()) own.push_back(std::move(property));
  return object(std::move(own));
}

Schema operation_state() { return one_of({"queued", "running", "succeeded", "failed", "canceled"}); }

}  // namespace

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

}  // namespace airlock::api::native::schemas
