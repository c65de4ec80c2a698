#include "api/e2b/sandbox_json.h"

#include "api/e2b/network.h"
#include "control/sealing.h"
#include "control/supervisor.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

Json identity_json(const Sandbox& sandbox) {
  return Json::object({{"sandboxID", spell(sandbox.id)},
                       {"templateID", template_id_of(sandbox)},
                       {"alias", template_id_of(sandbox)},
                       {"clientID", "airlock"},
                       {"envdVersion", kEnvdVersion},
                       {"cpuCount", sandbox.resources.vcpu},
                       {"memoryMB", sandbox.resources.memory_mib}});
}

void add_access(Json& json, const Call& call, SandboxId id) {
  json.add("domain", call.services.options.domain);
  const ApiKey& key = call.caller.key();
  if (key.role >= Role::kMember)
    json.add("envdAccessToken", call.services.sessions.access().sandbox_token(id, key.id));
}

// E2B has no word for "never".
Time end_of(const Sandbox& sandbox, Phase phase) {
  if (phase == Phase::kPaused) return sandbox.updated_at;
  return sandbox.expires_at.value_or(sandbox.end().value_or(sandbox.created_at + kLongestDuration));
}

Json network_json(const Ingress& ingress, const egress::Document& policy) {
  Json network = Json::object({{"allowPublicTraffic", ingress.otherwise == Visibility::kPublic}});
  if (!ingress.masked_host.empty()) network.add("maskRequestHost", ingress.masked_host);
  if (!ingress.tls_ports.empty()) network.add("httpsPorts", Json::array_of(ingress.tls_ports));
  describe_egress(policy, network);
  return network;
}

}  // namespace

Json connection_json(const Call& call, const Sandbox& sandbox) {
  Json json = identity_json(sandbox);
  add_access(json, call, sandbox.id);
  if (sandbox.ingress.otherwise != Visibility::kPublic) {
    json.add("trafficAccessToken",
             call.services.sessions.access().traffic_token(sandbox.id, call.caller.key().id));
  }
  return json;
}

Json listed_json(const control::Supervisor& sandbox) {
  const Sandbox view = sandbox.view();
  const Phase phase = phase_of(sandbox);
  const Duration retention = view.lifecycle.retention;
  const auto kept_until = sandbox.record().kept_until();
  Json metadata = Json::object();
  for (const auto& [key, value] : view.metadata) metadata.add(key, text_of(value));
  return identity_json(view)
      .add("state", phase == Phase::kRunning ? "running" : "paused")
      .add("startedAt", format_time(view.created_at))
      .add("endAt", format_time(end_of(view, phase)))
      .add("diskSizeMB", view.resources.disk_mib)
      .add("pausedRetentionSeconds", retention > 0s ? Json{retention / 1s} : Json{})
      .add("expiresAt", kept_until ? Json{format_time(*kept_until)} : Json{})
      .add("metadata", metadata);
}

Json detail_json(const Call& call, const control::Supervisor& sandbox) {
  const Sandbox& record = sandbox.record();
  const Lifecycle& lifecycle = record.lifecycle;
  const bool kills = lifecycle.expiry && lifecycle.expiry->action == IdleAction::kDelete;
  egress::Document policy = sandbox.network()->unsealed_policy().value_or(egress::Document{});
  if (call.caller.key().role < Role::kMember) control::blank_what_may_be_secret(policy);

  Json json = listed_json(sandbox);
  add_access(json, call, record.id);
  json.add("network", network_json(record.ingress, policy));
  json.add("lifecycle", Json::object({{"onTimeout", kills ? "kill" : "pause"},
                                      {"autoResume", lifecycle.idle.wake_on_access}}));
  if (const auto allowed = allows_internet(policy)) json.add("allowInternetAccess", *allowed);
  if (phase_of(sandbox) == Phase::kPaused && !record.is_meant_to_run()) {
    json.add("pauseMode", is_asleep(record.state) ? "full" : "filesystem");
  }
  return json;
}

}  // namespace airlock::api::e2b
