// Sandboxes and their metadata. A sandbox that is not the tenant's is kNotFound.
#pragma once

#include "model/page.h"
#include "model/sandbox.h"
#include "store/database.h"

namespace airlock::store {

Result<> insert_sandbox(Database& db, const Sandbox& sandbox, const Environment& env);
Result<Sandbox> get_sandbox(Database& db, const TenantId& tenant, SandboxId id);
Result<SandboxState> get_sandbox_state(Database& db, const TenantId& tenant, SandboxId id);
Result<std::vector<std::pair<Sandbox, Environment>>> read_all_sandboxes(Database& db);

// A filter's template is matched exactly, but NAME:* stands for each tag and release of that name.
Result<Page<SandboxId>> list_sandboxes(Database& db, const TenantId& tenant, const SandboxFilter& filter,
                                       const PageRequest& page);

// For a page that is cut short after this one.
std::string cursor_after(const Sandbox& sandbox);

// Each writes one part of the row. The first is all that its operations change.
Result<> update_sandbox_state(Database& db, const Sandbox& sandbox);
Result<> update_sandbox_settings(Database& db,
                                 const Sandbox& sandbox);  // Its metadata, lifecycle and ingress.
Result<> update_sandbox_activity(Database& db, const TenantId& tenant, SandboxId id,
                                 const Activity& activity);

// With its metadata, network policy, egress log, sessions and tokens. Its operations stay.
Result<> erase_sandbox(Database& db, const TenantId& tenant, SandboxId id);

}  // namespace airlock::store
