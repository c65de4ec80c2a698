// Lifecycle events, what a sandbox uses, and the metrics.
#include "api/native/handlers.h"
#include "api/native/parameters.h"
#include "api/native/schemas.h"
#include "model/event.h"

namespace airlock::api::native {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): the schemas are written in that vocabulary.
using enum Role;

Schema event() {
  const Schema word = string().or_null();
  return object({{"sequence", integer()},
                 {"event_type", one_of({kEventTypes.begin(), kEventTypes.end()})},
                 {"operation_id", schemas::operation_id().or_null()},
                 {"created_at", time()},
                 {"event", object({{"sandbox_id", schemas::sandbox_id()},
                                   {"kind", word},
                                   {"cause", word},
                                   {"state", word.described("The sandbox's afterwards, or `deleted`.")},
                                   {"message", word}})}})
      .named("LifecycleEvent");
}

Schema usage() {
  const Schema sample = object({{"time", time()},
                                {"cpu_percent", any().described("A number from 0 to 100, of all its vCPUs.")},
                                {"memory_used_bytes", integer()},
                                {"memory_total_bytes", integer()},
                                {"disk_used_bytes", integer()},
                                {"disk_total_bytes", integer()}});
  return object({{"sandbox_id", schemas::sandbox_id()},
                 {"vm_cpu_seconds", any().described("A number, by the host's measure; null with no VM.")},
                 {"samples", array(sample).described("By the guest's own account, oldest first.")}})
      .named("Usage");
}

std::vector<Parameter> with_sandbox_filter(std::vector<Parameter> parameters) {
  parameters.push_back({"sandbox_id", schemas::sandbox_id()});
  return parameters;
}

}  // namespace

std::vector<Route> monitoring_routes() {
  return {
      {.method = "GET",
       .path = "/v1/events",
       .role = kReadOnly,
       .handler = read_events,
       .operation_id = "readEvents",
       .summary = "List lifecycle events, oldest first; with Accept: text/event-stream, follow them",
       .parameters = with_sandbox_filter(log_parameters()),
       .reply = schemas::page_of(event()),
       .stream = kEventStream},
      {.method = "GET",
       .path = "/v1/operations/{operation_id}/events",
       .role = kReadOnly,
       .handler = read_operation_events,
       .operation_id = "readOperationEvents",
       .summary = "List an operation's events; with Accept: text/event-stream, follow them to its end",
       .parameters = log_parameters(),
       .reply = schemas::page_of(event()),
       .stream = kEventStream},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/lifecycle-events",
       .role = kReadOnly,
       .handler = follow_sandbox_events,
       .operation_id = "followSandboxEvents",
       .summary = "Follow the events of a sandbox's operations, until it is deleted",
       .parameters = {last_event_id()},
       .stream = kEventStream},
      {.method = "GET",
       .path = "/v1/sandboxes/{sandbox_id}/usage",
       .role = kReadOnly,
       .handler = get_usage,
       .operation_id = "getUsage",
       .summary = "Get what a sandbox uses of its CPUs, memory and disk",
       .parameters = {{"since", time().described("Only later samples.")}},
       .reply = usage()},
      {.method = "GET",
       .path = "/metrics",
       .role = kAdmin,
       .handler = get_metrics,
       .operation_id = "getMetrics",
       .summary = "Give Prometheus all the metrics, or for an admin who is no operator, its tenant's",
       .stream = "text/plain"},
  };
}

}  // namespace airlock::api::native
