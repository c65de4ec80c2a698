// Turns a sandbox's policy into its grant, with its tenant's ceiling and secrets.
//
// It has those in memory, as the store has them. So a grant is built without a query and is never stale, and
// nothing can come between finding that a secret is there and holding on to it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/egress/compile.h"
#include "model/egress/document.h"
#include "model/tenant.h"
#include "store/secrets.h"

namespace airlock::control {

// A policy in the form that is stored, which may be sealed; or null for none. While it lasts, the secrets
// that it names cannot be removed.
using HeldPolicy = std::shared_ptr<const egress::Document>;

bool uses(const egress::Document& policy, const SecretRecord& secret);

class Grants {
 public:
  // Whoever writes one of these to the store changes it here before its next co_await.
  struct Tenancy {
    std::optional<egress::Document> ceiling;
    std::map<std::string, store::SealedSecret> secrets;  // By name.
    std::optional<Uuid> leaving;                         // A secret whose removal is on its way to the store.
  };

  explicit Grants(std::string master_key) : master_key_{std::move(master_key)} {}

  Tenancy& of(const TenantId& tenant) { return tenancies_[tenant]; }
  const std::string& master_key() const { return master_key_; }

  // Lets accept() refuse at once what the gateways would.
  void set_platform(egress::Platform platform) { platform_ = std::move(platform); }

  // For a policy that a request brings. Fails unless each of its credentials could be sent, and
  // its proxy could be dialled.
  Result<HeldPolicy> accept(const TenantId& tenant, const std::optional<egress::Document>& policy);

  // For one that was accepted before.
  HeldPolicy hold(const TenantId& tenant, std::optional<egress::Document> policy);
  bool is_held(const TenantId& tenant, const SecretRecord& secret);

  // With all its credentials, or not at all.
  Result<egress::Grant> build(const TenantId& tenant, const HeldPolicy& policy);

 private:
  Result<egress::Grant> compile(const TenantId& tenant, const egress::Document& policy);

  std::string master_key_;
  egress::Platform platform_;
  std::map<TenantId, Tenancy> tenancies_;
  std::map<TenantId, std::vector<HeldPolicy::weak_type>> holders_;  // The policies that name secrets.
};

}  // namespace airlock::control
