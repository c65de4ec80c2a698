#include "control/grants.h"

#include <algorithm>
#include <span>
#include <utility>
#include <variant>

#include "control/sealing.h"
#include "model/egress/decide.h"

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
  if (!policy) return nullptr;
  TRY(egress::Document sealed, seal(master_key_, tenant, *policy));
  TRY(const egress::Grant grant, compile(tenant, sealed));
  if (grant.ceiling) TRY(egress::check_credentials_pass(*policy, *grant.ceiling));
  if (grant.socks) {
    const egress::Verdict verdict = egress::decide(platform_, grant, egress::query_for(*grant.socks));
    if (!verdict)
      return invalid_field("network_policy", fmt::format("has a proxy that is refused ({})", verdict.rule));
  }
  return hold(tenant, std::move(sealed));
}

HeldPolicy Grants::hold(const TenantId& tenant, std::optional<egress::Document> policy) {
  if (!policy) return nullptr;
  auto held = std::make_shared<const egress::Document>(*std::move(policy));
  if (!egress::secrets_of(*held).empty()) {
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
  return policy ? compile(tenant, *policy) : egress::Grant{};
}

Result<egress::Grant> Grants::compile(const TenantId& tenant, const egress::Document& policy) {
  const auto references = egress::secrets_of(policy);
  const Tenancy& tenancy = of(tenant);
  std::vector<egress::Secret> secrets;
  for (const auto& [name, secret] : tenancy.secrets) {
    if (secret.record.id == tenancy.leaving || !is_among(references, secret.record)) continue;
    TRY(std::string value, unseal(master_key_, tenant, secret.record, secret.sealed));
    secrets.push_back({.id = secret.record.id, .name = name, .value = std::move(value)});
  }
  TRY(const egress::Document whole, unseal(master_key_, tenant, policy));
  TRY(egress::Grant grant, egress::compile_grant(whole, secrets));
  if (tenancy.ceiling) grant.ceiling = egress::compile(*tenancy.ceiling);
  return grant;
}

}  // namespace airlock::control
