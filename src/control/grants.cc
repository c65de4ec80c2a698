#include "control/grants.h"

#include <algorithm>
#include <span>
#include <utility>
#include <variant>

#include "control/sealing.h"

namespace airlock::control {
namespace {

bool is_among(std::span<const egress::SecretRef> references, const SecretRecord& secret) {
  return std::ranges::any_of(references, [&](const egress::SecretRef& reference) {
    const auto* name = std::get_if<std::string>(&reference);
    return name != nullptr ? *name == secret.name : std::get<Uuid>(reference) == secret.id;
  });
}

}  // namespace

bool uses(const egress::Document& policy, const SecretRecord& secret) {
  return is_among(egress::secrets_of(policy), secret);
}

Result<HeldPolicy> Grants::accept(const TenantId& tenant, const std::optional<egress::Document>& policy) {
  if (policy && !policy->credential_rules.empty()) {
    TRY(credentials_of(tenant, *policy));
    if (const auto& ceiling = of(tenant).ceiling)
      TRY(egress::check_credentials_pass(*policy, egress::compile(*ceiling)));
  }
  return hold(tenant, policy);
}

HeldPolicy Grants::hold(const TenantId& tenant, std::optional<egress::Document> policy) {
  if (!policy) return nullptr;
  auto held = std::make_shared<const egress::Document>(*std::move(policy));
  if (!held->credential_rules.empty()) {
    auto& holders = holders_[tenant];
    std::erase_if(holders, [](const auto& holder) { return holder.expired(); });
    holders.push_back(held);
  }
  return held;
}

bool Grants::is_held(const TenantId& tenant, const SecretRecord& secret) {
  return std::ranges::any_of(holders_[tenant], [&](const auto& holder) {
    const HeldPolicy policy = holder.lock();
    return policy && uses(*policy, secret);
  });
}

Result<egress::Grant> Grants::build(const TenantId& tenant, const HeldPolicy& policy) {
  if (!policy) return egress::Grant{};
  egress::Grant grant{.policy = egress::compile(*policy)};
  if (const auto& ceiling = of(tenant).ceiling) grant.ceiling = egress::compile(*ceiling);
  TRY(grant.credentials, credentials_of(tenant, *policy));
  return grant;
}

Result<std::vector<egress::Credential>> Grants::credentials_of(const TenantId& tenant,
                                                               const egress::Document& policy) {
  const auto references = egress::secrets_of(policy);
  if (references.empty()) return {};
  const Tenancy& tenancy = of(tenant);
  std::vector<egress::Secret> secrets;
  for (const auto& [name, secret] : tenancy.secrets) {
    if (secret.record.id == tenancy.leaving || !is_among(references, secret.record)) continue;
    TRY(std::string value, unseal(master_key_, tenant, secret.record, secret.sealed));
    secrets.push_back({.id = secret.record.id, .name = name, .value = std::move(value)});
  }
  return egress::compile_credentials(policy, secrets);
}

}  // namespace airlock::control
