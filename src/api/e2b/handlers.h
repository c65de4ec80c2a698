// What the routes do. By the time that one is called, the key and the shape of the body have been checked.
#pragma once

#include "api/e2b/call.h"
#include "api/e2b/names.h"
#include "api/e2b/requests.h"

namespace airlock::api::e2b {

// sandbox_handlers.cc
Task<Result<>> create_sandbox(Call& call);
Task<Result<>> create_short_lived_sandbox(Call& call);
Task<Result<>> fork_sandbox(Call& call);
Task<Result<>> get_sandbox(Call& call);
Task<Result<>> list_sandboxes(Call& call);
Task<Result<>> list_running_sandboxes(Call& call);
Task<Result<>> set_network(Call& call);

// lifecycle_handlers.cc
Task<Result<>> connect_to_sandbox(Call& call);
Task<Result<>> resume_sandbox(Call& call);
Task<Result<>> pause_sandbox(Call& call);
Task<Result<>> kill_sandbox(Call& call);
Task<Result<>> set_timeout(Call& call);
Task<Result<>> refresh_sandbox(Call& call);
Task<Result<>> set_retention(Call& call);

// snapshot_handlers.cc
Task<Result<>> create_snapshot(Call& call);
Task<Result<>> list_snapshots(Call& call);
Task<Result<>> delete_snapshot(Call& call);

// Fills in the template or the snapshot that `reference` means; kNotFound if there is neither.
Task<Result<>> choose_origin(Call& call, std::string_view reference, SandboxSpec& spec);

// build_handlers.cc
Task<Result<>> open_build(Call& call);
Task<Result<>> get_upload_url(Call& call);
Task<Result<>> put_upload(Call& call);
Task<Result<>> start_build(Call& call);
Task<Result<>> get_build_status(Call& call);
Task<Result<>> list_builds(Call& call);

// template_handlers.cc
Task<Result<>> list_all_templates(Call& call);
Task<Result<>> list_templates(Call& call);
Task<Result<>> get_template(Call& call);
Task<Result<>> find_alias(Call& call);
Task<Result<>> publish_template(Call& call);
Task<Result<>> delete_template(Call& call);  // Or else the snapshot of that name.
Task<Result<>> list_tags(Call& call);
Task<Result<>> assign_tags(Call& call);
Task<Result<>> remove_tags(Call& call);

// The reference that /v1 would take for it, or kNotFound.
Task<Result<std::string>> choose_template(const Call& call, const TemplateName& name);
Task<bool> is_template(const Call& call, std::string name);
Task<Result<BuiltTemplate>> find_built_template(const Call& call);  // Of the path.

// report_handlers.cc
Task<Result<>> get_metrics(Call& call);
Task<Result<>> get_latest_metrics(Call& call);
Task<Result<>> get_logs(Call& call);
Task<Result<>> search_logs(Call& call);

// secret_handlers.cc
Task<Result<>> create_secret(Call& call);
Task<Result<>> list_secrets(Call& call);
Task<Result<>> get_secret(Call& call);
Task<Result<>> update_secret(Call& call);
Task<Result<>> delete_secret(Call& call);

// Spells the secrets that `policy` names as they are kept, if the tenant has them.
Task<> respell_secrets(Call& call, egress::Document& policy);

}  // namespace airlock::api::e2b
