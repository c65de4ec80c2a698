#include "session/access.h"

#include "base/crypto.h"
#include "control/supervisor.h"

namespace airlock::session {
namespace {

// Other uses of the master key have other labels.
std::string derive(const control::Fleet& fleet, std::string_view prefix, SandboxId id) {
  return std::string{prefix} +
         hmac_sha256(fleet.grants.master_key(), fmt::format("token:{}{}", prefix, id.text()));
}

}  // namespace

std::shared_ptr<control::Supervisor> Access::find(SandboxId id) const {
  const auto found = fleet_.supervisors.find(id);
  return found == fleet_.supervisors.end() || found->second->gone() ? nullptr : found->second;
}

std::string Access::sandbox_token(SandboxId id) const { return derive(fleet_, kSandboxTokenPrefix, id); }
std::string Access::traffic_token(SandboxId id) const { return derive(fleet_, kTrafficTokenPrefix, id); }

std::string Access::sign_upload(const TenantId& tenant, std::string_view key, int64_t expires) const {
  return hmac_sha256(fleet_.grants.master_key(),
                     fmt::format("upload:{}:{}:{}", to_hex(tenant.name), expires, key));
}

bool Access::is_sandbox_token(SandboxId id, std::string_view token) const {
  return equal_in_constant_time(token, sandbox_token(id));
}

bool Access::is_traffic_token(SandboxId id, std::string_view token) const {
  return equal_in_constant_time(token, traffic_token(id));
}

std::shared_ptr<control::Supervisor> Access::find_by_token(
    const std::function<bool(std::string_view)>& fits) {
  if (sandbox_tokens_.size() > 2 * fleet_.supervisors.size()) sandbox_tokens_.clear();
  for (const auto& [id, supervisor] : fleet_.supervisors) {
    std::string& token = sandbox_tokens_[id];
    if (token.empty()) token = sandbox_token(id);
    if (fits(token)) return find(id);
  }
  return nullptr;
}

}  // namespace airlock::session
