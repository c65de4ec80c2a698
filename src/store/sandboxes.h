// Sandboxes and their metadata. A sandbox that is not the tenant's is kNotFound.
#pragma once

#include "model/page.h"
#include "model/sandbox.h"
#include "store/database.h"

namespace airlock::store {

Result<> insert_sandbox(Database& db, const Sandbox& sandbox, const Environment& env);
Result<Sandbox> get_sandbox(Database& db, const TenantId& tenant, SandboxId id);
Result<SandboxState> get_sandbox_state(Database& db, const TenantId& tenant, SandboxId id);

// Newest first. A page ends once it holds 1 MiB of text, which JSON can make at most six times as long.
Result<Page<Sandbox>> list_sandboxes(Database& db, const TenantId& tenant, const SandboxFilter& filter,
                                     const PageRequest& page);

struct Transition {
  SandboxState from;
  SandboxState to;
  std::optional<SandboxFailure> failure;
};

// Says whether it did: it does not if the sandbox is in another state than `from`.
Result<bool> move_sandbox(Database& db, const TenantId& tenant, SandboxId id, const Transition& transition,
                          Time now);

// With its metadata, sessions and tokens. Its operations stay.
Result<> erase_sandbox(Database& db, const TenantId& tenant, SandboxId id);

}  // namespace airlock::store
