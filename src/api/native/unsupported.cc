#include "api/native/unsupported.h"

#include "api/native/errors.h"

namespace airlock::api::native {
namespace {

constexpr std::string_view kCredentialReference =
    "a credential reference (use PUT /v1/secrets/{name} instead)";

constexpr UnsupportedRoute kRoutes[] = {
    {"/v1/sandboxes/{id}:{action}", "this action", "POST"},
    {"/v1/sandboxes/{id}/stats", "this form of metrics (use /usage instead)"},
    {"/v1/sandboxes/{id}/metrics-stream", "this form of metrics (use /usage instead)"},
    {"/v1/sandboxes/{id}/files:changes_enable", "change tracking"},
    {"/v1/sandboxes/{id}/files:changes_disable", "change tracking"},
    {"/v1/sandboxes/{id}/files:modified", "change tracking"},
    {"/v1/sandboxes/{id}/files:glob", "globbing"},
    {"/v1/sandboxes/{id}/protocol-sessions", "a protocol session (use a port session instead)"},
    {"/v1/sandboxes/{id}/process-execution", "the recovery command mode"},
    {"/v1/sandboxes/{id}/recovery-commands", "the recovery command mode"},
    {"/v1/volumes", "a volume"},
    {"/v1/volumes/{id}", "a volume"},
    {"/v1/credential-references", kCredentialReference},
    {"/v1/credential-references/{id}", kCredentialReference},
    {"/auth/v1/sessions", "logging in with a password"},
};

bool is_absent_or_empty(JsonView list) {
  return !list || (list.type() == JsonView::Type::kArray && list.items().empty());
}

Failure unsupported_field(std::string_view field, std::string_view which = "") {
  return with_detail(not_supported(fmt::format("{}{}", field, which)), "field", field);
}

}  // namespace

std::span<const UnsupportedRoute> unsupported_routes() { return kRoutes; }

Failure not_supported(std::string_view what) {
  return with_detail(fail(Code::kUnsupported, "{} is not supported by this version of Airlock", what),
                     "reason", "not_supported");
}

Result<> refuse_unsupported_fields(JsonView body) {
  for (const std::string_view runtime : {"ch", "cloud-hypervisor", "gv", "gvisor"}) {
    if (body["runtime"].string() == runtime) return unsupported_field("runtime", fmt::format(" {}", runtime));
  }
  if (!is_absent_or_empty(body["volume_mounts"])) return unsupported_field("volume_mounts");
  return {};
}

Result<> refuse_unsupported_changes(JsonView body) {
  for (const std::string_view field : {"resources", "volume_mounts"}) {
    if (body[field]) return with_detail(not_supported(fmt::format("changing {}", field)), "field", field);
  }
  return {};
}

Result<> refuse_headers(const http::Headers& headers, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (headers.get(name)) return unsupported_field(name, " on this route");
  }
  return {};
}

Result<> refuse_conditional_write(const http::Headers& headers) {
  return refuse_headers(headers, {"Content-Range", "If-Match", "If-None-Match", "If-Unmodified-Since"});
}

}  // namespace airlock::api::native
