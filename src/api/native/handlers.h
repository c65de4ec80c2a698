// What each route does, once its request has passed the checks that its row in the table calls for. A
// handler that returns an error without having replied gets that error sent for it.
#pragma once

#include "base/task.h"
#include "model/operation.h"

namespace airlock::api::native {

struct Call;

// server_handlers.cc
Task<Result<>> get_health(Call& call);
Task<Result<>> get_openapi(Call& call);
Task<Result<>> get_frozen_openapi(Call& call);
Task<Result<>> get_info(Call& call);

// template_handlers.cc
Task<Result<>> list_templates(Call& call);
Task<Result<>> get_template(Call& call);
Task<Result<>> delete_template(Call& call);
Task<Result<>> put_tag(Call& call);
Task<Result<>> delete_tag(Call& call);

// build_handlers.cc
Task<Result<>> create_build(Call& call);
Task<Result<>> list_builds(Call& call);
Task<Result<>> get_build(Call& call);
Task<Result<>> cancel_build(Call& call);
Task<Result<>> read_build_log(Call& call);
Task<Result<>> put_upload(Call& call);
Task<Result<>> get_upload(Call& call);

// sandbox_handlers.cc
Task<Result<>> create_sandbox(Call& call);
Task<Result<>> list_sandboxes(Call& call);
Task<Result<>> get_sandbox(Call& call);
Task<Result<>> update_sandbox(Call& call);
Task<Result<>> set_timeout(Call& call);
Task<Result<>> checkpoint_sandbox(Call& call);
Task<Result<>> roll_back_sandbox(Call& call);
Task<Result<>> fork_sandbox(Call& call);
Task<Result<>> get_operation(Call& call);
Task<Result<>> submit(Call& call, Order order);

// For the operations that have nothing to say but their kind.
template <OperationKind kKind>
Task<Result<>> submit_plain(Call& call) {
  return submit(call, {.kind = kKind});
}

// snapshot_handlers.cc
Task<Result<>> list_snapshots(Call& call);
Task<Result<>> list_sandbox_snapshots(Call& call);
Task<Result<>> get_snapshot(Call& call);
Task<Result<>> get_sandbox_snapshot(Call& call);
Task<Result<>> delete_snapshot(Call& call);
Task<Result<>> verify_snapshot(Call& call);

// egress_handlers.cc
Task<Result<>> get_network_policy(Call& call);
Task<Result<>> read_egress_log(Call& call);
Task<Result<>> suggest_network_policy(Call& call);
Task<Result<>> get_network_ceiling(Call& call);
Task<Result<>> put_network_ceiling(Call& call);
Task<Result<>> delete_network_ceiling(Call& call);
Task<Result<>> list_secrets(Call& call);
Task<Result<>> get_secret(Call& call);
Task<Result<>> put_secret(Call& call);
Task<Result<>> delete_secret(Call& call);

// session_handlers.cc
Task<Result<>> create_command(Call& call);
Task<Result<>> create_process_session(Call& call);
Task<Result<>> create_terminal_session(Call& call);
Task<Result<>> create_watch_session(Call& call);
Task<Result<>> create_port_session(Call& call);
Task<Result<>> list_sessions(Call& call);
Task<Result<>> get_session(Call& call);
Task<Result<>> revoke_session(Call& call);
Task<Result<>> create_attach_token(Call& call);
Task<Result<>> stream_events(Call& call);
Task<Result<>> list_processes(Call& call);
Task<Result<>> get_process(Call& call);
Task<Result<>> signal_process(Call& call);
Task<Result<>> kill_process(Call& call);

// port_handlers.cc
Task<Result<>> list_ports(Call& call);
Task<Result<>> open_port(Call& call);
Task<Result<>> close_port(Call& call);
Task<Result<>> forward_to_port(Call& call);

// team_handlers.cc
Task<Result<>> get_caller(Call& call);
Task<Result<>> list_tenants(Call& call);
Task<Result<>> create_tenant(Call& call);
Task<Result<>> get_tenant(Call& call);
Task<Result<>> change_quotas(Call& call);
Task<Result<>> list_keys(Call& call);
Task<Result<>> create_key(Call& call);
Task<Result<>> revoke_key(Call& call);
Task<Result<>> read_audit_log(Call& call);

// monitoring_handlers.cc
Task<Result<>> read_events(Call& call);
Task<Result<>> read_operation_events(Call& call);
Task<Result<>> follow_sandbox_events(Call& call);
Task<Result<>> get_usage(Call& call);
Task<Result<>> get_metrics(Call& call);

// socket_handler.cc
Task<Result<>> attach_socket(Call& call);

// file_handlers.cc
Task<Result<>> stat_path(Call& call);
Task<Result<>> list_path(Call& call);
Task<Result<>> read_range(Call& call);
Task<Result<>> write_inline(Call& call);
Task<Result<>> write_batch(Call& call);
Task<Result<>> make_path(Call& call);
Task<Result<>> remove_path(Call& call);
Task<Result<>> rename_path(Call& call);
Task<Result<>> download(Call& call);
Task<Result<>> upload(Call& call);

}  // namespace airlock::api::native
