#include "session/access.h"

#include "base/crypto.h"
#include "control/supervisor.h"

namespace airlock::session {
namespace {

// Other uses of the master key have other labels. What was handed out before keys had ids has none in its
// label.
std::string sign(const control::Fleet& fleet, KeyId key, const std::string& label) {
  return hmac_sha256(fleet.grants.master_key(), key == KeyId{} ? label : key.text() + ':' + label);
}

}  // namespace

std::shared_ptr<control::Supervisor> Access::find(SandboxId id) const {
  const auto found = fleet_.supervisors.find(id);
  return found == fleet_.supervisors.end() || found->second->gone() ? nullptr : found->second;
}

std::string Access::derive(std::string_view prefix, SandboxId id, KeyId key) const {
  return std::string{prefix} + sign(fleet_, key, fmt::format("token:{}{}", prefix, id.text()));
}

std::string Access::hand_out(std::string_view prefix, SandboxId id, KeyId key) {
  if (const auto sandbox = find(id)) sandbox->add_holder(key);
  return derive(prefix, id, key);
}

std::string Access::sandbox_token(SandboxId id, KeyId key) { return hand_out(kSandboxTokenPrefix, id, key); }
std::string Access::traffic_token(SandboxId id, KeyId key) { return hand_out(kTrafficTokenPrefix, id, key); }

std::string Access::sign_upload(const TenantId& tenant, KeyId signer, std::string_view name,
                                int64_t expires) const {
  return sign(fleet_, signer, fmt::format("upload:{}:{}:{}", to_hex(tenant.name), expires, name));
}

std::optional<KeyId> Access::holder_of(std::string_view prefix, SandboxId id, std::string_view token) const {
  const auto sandbox = token.starts_with(prefix) ? find(id) : nullptr;
  if (!sandbox) return std::nullopt;
  for (const KeyId key : sandbox->holders()) {
    if (equal_in_constant_time(token, derive(prefix, id, key)) && keys_.find_valid(key)) return key;
  }
  return std::nullopt;
}

std::optional<KeyId> Access::holder_of_sandbox_token(SandboxId id, std::string_view token) const {
  return holder_of(kSandboxTokenPrefix, id, token);
}

std::optional<KeyId> Access::holder_of_traffic_token(SandboxId id, std::string_view token) const {
  return holder_of(kTrafficTokenPrefix, id, token);
}

std::optional<Access::Holding> Access::search(const std::shared_ptr<control::Supervisor>& sandbox,
                                              const Fits& fits) {
  if (!sandbox || sandbox->gone()) return std::nullopt;
  const SandboxId id = sandbox->ref().id;
  auto& tokens = sandbox_tokens_[id];
  if (tokens.size() > control::Supervisor::kMostHolders) tokens.clear();
  for (const KeyId key : sandbox->holders()) {
    std::string& token = tokens[key];
    if (token.empty()) token = derive(kSandboxTokenPrefix, id, key);
    if (fits(token) && keys_.find_valid(key)) return Holding{sandbox, key};
  }
  return std::nullopt;
}

std::optional<Access::Holding> Access::find_by_token(std::optional<SandboxId> only, const Fits& fits) {
  if (sandbox_tokens_.size() > 2 * fleet_.supervisors.size()) sandbox_tokens_.clear();
  if (only) return search(find(*only), fits);
  for (const auto& [id, supervisor] : fleet_.supervisors) {
    if (auto found = search(supervisor, fits)) return found;
  }
  return std::nullopt;
}

}  // namespace airlock::session
