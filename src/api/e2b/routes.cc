#include "api/e2b/routes.h"

#include "api/e2b/handlers.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

using shape::any, shape::array, shape::boolean, shape::integer, shape::map, shape::maybe, shape::object,
    shape::string;

constexpr int64_t kMostTags = 100;

Schema seconds() { return integer(0, kLongestDuration / 1s); }
Schema retention() { return integer(1h / 1s, std::chrono::years{100} / 1s); }

// The egress options are left to their reader.
Schema network() {
  return object({maybe("allowPublicTraffic", boolean()), maybe("exposeLocalhostPorts", boolean()),
                 maybe("maskRequestHost", string(0, 255)),
                 maybe("httpsPorts", array(integer(1, 65535), 0, kMostPorts))});
}

Schema new_sandbox() {
  return object({{"templateID", string()},
                 maybe("timeout", seconds()),
                 maybe("cpuCount", integer(kLeastResources.vcpu, kMostResources.vcpu)),
                 maybe("memoryMB", integer(kLeastResources.memory_mib, kMostResources.memory_mib)),
                 maybe("metadata", map(string())),
                 maybe("envVars", map(string())),
                 maybe("allow_internet_access", boolean()),
                 maybe("network", network()),
                 maybe("autoPause", boolean()),
                 maybe("autoPauseMemory", boolean()),
                 maybe("autoResume", object({maybe("enabled", boolean())})),
                 maybe("pausedRetentionSeconds", retention()),
                 maybe("volumeMounts", array(any())),
                 maybe("iam", object({maybe("tokens", map(any()))}))});
}

Schema new_build() {
  return object({maybe("name", string()), maybe("alias", string()),
                 maybe("tags", array(string(), 0, kMostTags)),
                 maybe("cpuCount", integer(kLeastResources.vcpu, kMostResources.vcpu)),
                 maybe("memoryMB", integer(kLeastResources.memory_mib, kMostResources.memory_mib)),
                 maybe("minFreeDiskMb", integer(0, kMostResources.disk_mib))});
}

Schema build_recipe() {
  const Schema registry = object({{"type", string()},
                                  maybe("username", string()),
                                  maybe("password", string()),
                                  maybe("serviceAccountJson", string())});
  const Schema step = object({{"type", string()},
                              maybe("args", array(string())),
                              maybe("force", boolean()),
                              maybe("filesHash", string())});
  return object({maybe("fromImage", string()), maybe("fromTemplate", string()),
                 maybe("fromImageRegistry", registry), maybe("steps", array(step)),
                 maybe("startCmd", string()), maybe("readyCmd", string()), maybe("force", boolean())});
}

}  // namespace

std::vector<Route> make_routes() {
  const Property timeout = maybe("timeout", seconds());
  const Property memory = maybe("memory", boolean());
  const Schema connect =
      object({timeout, memory, maybe("cpuCount", integer()), maybe("memoryMB", integer())});
  const Property tags{"tags", array(string(), 1, kMostTags)};
  const Property value{"value", string()};
  const Property metadata = maybe("metadata", map(string()));
  return {
      {"POST", "/sandboxes", create_short_lived_sandbox, new_sandbox()},
      {"POST", "/v2/sandboxes", create_sandbox, new_sandbox()},
      {"GET", "/sandboxes", list_running_sandboxes},
      {"GET", "/v2/sandboxes", list_sandboxes},
      {"GET", "/sandboxes/{sandbox}", get_sandbox},
      {"DELETE", "/sandboxes/{sandbox}", kill_sandbox},
      {"POST", "/sandboxes/{sandbox}/connect", connect_to_sandbox, connect},
      {"POST", "/v2/sandboxes/{sandbox}/connect", connect_to_sandbox, connect},
      {"POST", "/sandboxes/{sandbox}/resume", resume_sandbox, connect},
      {"POST", "/sandboxes/{sandbox}/pause", pause_sandbox,
       object({memory, maybe("requireHealthyGuest", boolean())})},
      {"POST", "/sandboxes/{sandbox}/timeout", set_timeout, object({{"timeout", seconds()}})},
      {"POST", "/sandboxes/{sandbox}/refreshes", refresh_sandbox, object({maybe("duration", seconds())})},
      {"PUT", "/sandboxes/{sandbox}/paused-retention", set_retention,
       object({{"pausedRetentionSeconds", retention().or_null()}})},
      {"PUT", "/sandboxes/{sandbox}/network", set_network, network()},
      {"POST", "/sandboxes/{sandbox}/fork", fork_sandbox, object({timeout, maybe("count", integer())})},

      {"POST", "/sandboxes/{sandbox}/snapshots", create_snapshot, object({maybe("name", string()), memory})},
      {"GET", "/snapshots", list_snapshots},

      {"POST", "/v3/templates", open_build, new_build()},
      {"GET", "/templates/{name}/files/{hash}", get_upload_url},
      {.method = "PUT", .path = "/v3/templates/uploads/{hash}", .handler = put_upload, .is_signed = true},
      {"POST", "/v2/templates/{name}/builds/{build}", start_build, build_recipe()},
      {"GET", "/templates/{name}/builds/{build}/status", get_build_status},
      {"GET", "/templates/{name}/builds", list_builds},

      {"GET", "/templates", list_all_templates},
      {"GET", "/v2/templates", list_templates},
      {"GET", "/v2/templates/{name}", get_template},
      {"PATCH", "/v2/templates/{name}", publish_template, object({maybe("public", boolean())})},
      {"GET", "/templates/aliases/{name}", find_alias},
      {"DELETE", "/templates/{name}", delete_template},
      {"DELETE", "/templates/{namespace}/{name}", delete_template},
      {"GET", "/templates/{name}/tags", list_tags},
      {"POST", "/templates/tags", assign_tags, object({{"target", string()}, tags})},
      {"DELETE", "/templates/tags", remove_tags, object({{"name", string()}, tags})},

      {"GET", "/sandboxes/{sandbox}/metrics", get_metrics},
      {"GET", "/sandboxes/metrics", get_latest_metrics},
      {"GET", "/sandboxes/{sandbox}/logs", get_logs},
      {"GET", "/v2/sandboxes/{sandbox}/logs", search_logs},

      {"POST", "/secrets", create_secret,
       object({{"name", string()}, value, metadata, maybe("randomizedPlaceholder", boolean())})},
      {"GET", "/secrets", list_secrets},
      {"GET", "/secrets/{secret}", get_secret},
      {"POST", "/secrets/{secret}", update_secret, object({value, metadata})},
      {"DELETE", "/secrets/{secret}", delete_secret},
  };
}

}  // namespace airlock::api::e2b
