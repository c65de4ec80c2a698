#include "api/e2b/wire.h"

#include "control/supervisor.h"

namespace airlock::api::e2b {

std::string spell(SandboxId id) { return id.uuid.hex(); }

std::optional<SandboxId> parse_sandbox_id(std::string_view text) {
  const auto uuid = Uuid::parse_hex(text);
  return uuid ? std::optional{SandboxId{*uuid}} : std::nullopt;
}

Phase phase_of(const control::Supervisor& sandbox) {
  const SandboxState end = sandbox.destination();
  if (end == SandboxState::kDeleting || end == SandboxState::kFailed) return Phase::kGone;
  const bool only_dozes = sandbox.record().wakes_on_any_use && end == sandbox.record().state;
  return end == SandboxState::kRunning || only_dozes ? Phase::kRunning : Phase::kPaused;
}

std::string template_id_of(const Sandbox& sandbox) {
  return sandbox.template_ref.substr(0, sandbox.template_ref.find_first_of(":@"));
}

Environment identity_of(const Sandbox& sandbox) {
  return {{"E2B_SANDBOX", "true"},
          {"E2B_SANDBOX_ID", spell(sandbox.id)},
          {"E2B_TEMPLATE_ID", template_id_of(sandbox)}};
}

Json error_json(int status, std::string_view message) {
  return Json::object({{"code", status}, {"message", message}});
}

http::Response error_response(int status, std::string_view message) {
  return json_response(status, error_json(status, message));
}

http::Response sandbox_not_found(std::string_view sandbox) {
  return json_response(502, error_json(502, "The sandbox was not found").add("sandboxId", sandbox));
}

http::Response port_not_open(std::string_view sandbox, uint16_t port, std::string_view detail) {
  Json body = error_json(502, "The sandbox is running but port is not open");
  return json_response(502, body.add("sandboxId", sandbox).add("port", port).add("detail", detail));
}

}  // namespace airlock::api::e2b
