#include "api/native/replies.h"

#include "model/time_text.h"

namespace airlock::api::native {

Json unless_empty(const std::string& text) { return text.empty() ? Json{} : Json{text}; }

Json optional_time(std::optional<Time> time) { return time ? format_time(*time) : Json{}; }

Json ok_json() { return Json::object({{"ok", true}}); }

Json snapshot_json(const Snapshot& snapshot) {
  return Json::object({{"id", snapshot.id.text()},
                       {"sandbox_id", snapshot.sandbox.text()},
                       {"snapshot_type", snapshot.has_memory ? "full" : "disk"},
                       {"state", "ready"},
                       {"label", snapshot.label},
                       {"retention_tier", name_of(snapshot.kind)},
                       {"size_bytes", snapshot.logical_bytes},
                       {"stored_bytes", snapshot.stored_bytes},
                       {"resources", resources_json(snapshot.resources)},
                       {"template", snapshot.template_ref},
                       {"template_digest", snapshot.template_digest},
                       {"failure_reason", {}},
                       {"created_at", format_time(snapshot.created_at)}});
}

}  // namespace airlock::api::native
