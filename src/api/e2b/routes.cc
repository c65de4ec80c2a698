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
  using enum Role;
  const Property timeout = maybe("timeout", seconds());
  const Property memory = maybe("memory", boolean());
  const Schema connect =
      object({timeout, memory, maybe("cpuCount", integer()), maybe("memoryMB", integer())});
  const Property tags{"tags", array(string(), 1, kMostTags)};
  const Property value{"value", string()};
  const Property metadata = maybe("metadata", map(string()));
  return {
      {"POST", "/sandboxes", kMember, create_short_lived_sandbox, new_sandbox()},
      {"POST", "/v2/sandboxes", kMember, create_sandbox, new_sandbox()},
      {"GET", "/sandboxes", kReadOnly, list_running_sandboxes},
      {"GET", "/v2/sandboxes", kReadOnly, list_sandboxes},
      {"GET", "/sandboxes/{sandbox}", kReadOnly, get_sandbox},
      {"DELETE", "/sandboxes/{sandbox}", kMember, kill_sandbox},
      {"POST", "/sandboxes/{sandbox}/connect", kMember, connect_to_sandbox, connect},
      {"POST", "/v2/sandboxes/{sandbox}/connect", kMember, connect_to_sandbox, connect},
      {"POST", "/sandboxes/{sandbox}/resume", kMember, resume_sandbox, connect},
      {"POST", "/sandboxes/{sandbox}/pause", kMember, pause_sandbox,
       object({memory, maybe("requireHealthyGuest", boolean())})},
      {"POST", "/sandboxes/{sandbox}/timeout", kMember, set_timeout, object({{"timeout", seconds()}})},
      {"POST", "/sandboxes/{sandbox}/refreshes", kMember, refresh_sandbox,
       object({maybe("duration", seconds())})},
      {"PUT", "/sandboxes/{sandbox}/paused-retention", kMember, set_retention,
       object({{"pausedRetentionSeconds", retention().or_null()}})},
      {"PUT", "/sandboxes/{sandbox}/network", kMember, set_network, network()},
      {"POST", "/sandboxes/{sandbox}/fork", kMember, fork_sandbox,
       object({timeout, maybe("count", integer())})},

      {"POST", "/sandboxes/{sandbox}/snapshots", kMember, create_snapshot,
       object({maybe("name", string()), memory})},
      {"GET", "/snapshots", kReadOnly, list_snapshots},

      {"POST", "/v3/templates", kMember, open_build, new_build()},
      {"GET", "/templates/{name}/files/{hash}", kMember, get_upload_url},
      {.method = "PUT", .path = "/v3/templates/uploads/{hash}", .handler = put_upload, .is_signed = true},
      {"POST", "/v2/templates/{name}/builds/{build}", kMember, start_build, build_recipe()},
      {"GET", "/templates/{name}/builds/{build}/status", kReadOnly, get_build_status},
      {"GET", "/templates/{name}/builds", kReadOnly, list_builds},

      {"GET", "/templates", kReadOnly, list_all_templates},
      {"GET", "/v2/templates", kReadOnly, list_templates},
      {"GET", "/v2/templates/{name}", kReadOnly, get_template},
      {"PATCH", "/v2/templates/{name}", kMember, publish_template, object({maybe("public", boolean())})},
      {"GET", "/templates/aliases/{name}", kReadOnly, find_alias},
      {"DELETE", "/templates/{name}", kMember, delete_template},
      {"DELETE", "/templates/{namespace}/{name}", kMember, delete_template},
      {"GET", "/templates/{name}/tags", kReadOnly, list_tags},
      {"POST", "/templates/tags", kMember, assign_tags, object({{"target", string()}, tags})},
      {"DELETE", "/templates/tags", kMember, remove_tags, object({{"name", string()}, tags})},

      {"GET", "/sandboxes/{sandbox}/metrics", kReadOnly, get_metrics},
      {"GET", "/sandboxes/metrics", kReadOnly, get_latest_metrics},
      {"GET", "/sandboxes/{sandbox}/logs", kMember, get_logs},
      {"GET", "/v2/sandboxes/{sandbox}/logs", kMember, search_logs},

      {"POST", "/secrets", kMember, create_secret,
       object({{"name", string()}, value, metadata, maybe("randomizedPlaceholder", boolean())})},
      {"GET", "/secrets", kReadOnly, list_secrets},
      {"GET", "/secrets/{secret}", kReadOnly, get_secret},
      {"POST", "/secrets/{secret}", kMember, update_secret, object({value, metadata})},
      {"DELETE", "/secrets/{secret}", kMember, delete_secret},
  };
}

}  // namespace airlock::api::e2b
