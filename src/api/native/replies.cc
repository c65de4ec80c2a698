#include "api/native/replies.h"

#include "api/native/policies.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

Json unless_empty(const std::string& text) { return text.empty() ? Json{} : Json{text}; }

template <typename Amounts>
Json resources_json(const Amounts& amounts) {
  return Json::object(
      {{"vcpu", amounts.vcpu}, {"memory_mib", amounts.memory_mib}, {"disk_mib", amounts.disk_mib}});
}

// Of a Release, or of one of the node's templates.
template <typename Content>
Json variant_json(std::string_view reference, const Content& content, const Json& build_id) {
  return Json::object({{"reference", reference},
                       {"content_hash", content.digest},
                       {"build_id", build_id},
                       {"runtime", "fc"},
                       {"arch", "x86_64"},
                       {"built_at", format_time(content.built_at)},
                       {"artifact_size_bytes", content.size_bytes},
                       {"has_base_snapshot", true},
                       {"base_snapshot_size_bytes", {}},
                       {"snapshots", Json::array()},
                       {"resources", resources_json(content.resources)}});
}

std::string_view level_name(BuildLine::Level level) {
  switch (level) {
    case BuildLine::Level::kInfo:
      return "info";
    case BuildLine::Level::kOutput:
      return "output";
    case BuildLine::Level::kWarning:
      return "warning";
    case BuildLine::Level::kError:
      return "error";
  }
  std::unreachable();
}

Json metadata_json(const Metadata& metadata) {
  Json object = Json::object();
  for (const auto& [key, value] : metadata) {
    object.add(key, std::visit([](const auto& held) { return Json{held}; }, value));
  }
  return object;
}

Json ready_condition(const Sandbox& sandbox) {
  return Json::object({{"condition_type", "ready"},
                       {"status", sandbox.state == SandboxState::kRunning ? "true" : "false"},
                       {"reason", name_of(sandbox.state)},
                       {"message", sandbox.failure ? sandbox.failure->reason : ""}});
}

bool went_wrong(const Operation& operation) {
  return operation.finished() && operation.state != OperationState::kSucceeded;
}

Json error_json(const Operation& operation) {
  return went_wrong(operation) ? Json::object({{"message", operation.error}}) : Json{};
}

Json error_code_json(const Operation& operation) {
  if (!went_wrong(operation)) return {};
  if (operation.was_over_quota) return "quota_exceeded";
  return operation.lacked_room ? "capacity_unavailable" : "operation_failed";
}

Json parent_json(const std::optional<Parent>& parent) {
  if (!parent) return {};
  return Json::object({{"sandbox_id", parent->sandbox.text()}, {"snapshot_id", parent->snapshot.text()}});
}

Json child_json(const Operation& create) {
  return Json::object({{"sandbox_id", create.sandbox.text()},
                       {"operation_id", create.id.text()},
                       {"state", name_of(create.state)},
                       {"error", error_json(create)}});
}

// A fork that went wrong may still have left children.
Json result_json(const Operation& operation) {
  if (operation.finished() && !operation.children.empty()) {
    return Json::object({{"type", "fork"}, {"results", Json::array_of(operation.children, child_json)}});
  }
  if (operation.state != OperationState::kSucceeded) return {};
  return Json::object(
      {{"type", "sandbox"},
       {"sandbox_id", operation.sandbox.text()},
       {"state", operation.outcome ? name_of(*operation.outcome) : "deleted"},
       {"action", operation.kind == OperationKind::kCreate ? Json{} : verb_of(operation.kind)},
       {"snapshot_id", operation.snapshot ? operation.snapshot->text() : Json{}},
       {"controller_response", {}}});
}

Json attach_json(const SessionGrant& grant) {
  const std::string base = "/v1/sessions/" + grant.session.id.text();
  const std::optional<PortSpec>& target = grant.session.target;
  const bool has_events = grant.session.id.kind != SessionKind::kTerminal && !target;
  const bool is_proxy = target && target->protocol == PortProtocol::kHttp;
  Json transports = Json::array({"authorization_header", "sec_websocket_protocol"});
  if (!is_proxy) transports.push("first_frame");
  return Json::object({{"url", base + (is_proxy ? "/proxy" : "/attach")},
                       {"events_url", has_events ? base + "/events" : Json{}},
                       {"token", grant.token},
                       {"expires_at", format_time(grant.token_expires_at)},
                       {"token_transport", transports}});
}

// SPACE counts the times that a session's route moved to another backend. Here it never moves.
Json session_json_with(const Session& session, const Json& attach) {
  return Json::object({{"id", session.id.text()},
                       {"sandbox_id", session.sandbox.text()},
                       {"kind", name_of(session.id.kind)},
                       {"state", name_of(session.state)},
                       {"reconnect_count", 0},
                       {"last_reconnect_reason", {}},
                       {"scopes", Json::array({fmt::format("{}:connect", name_of(session.id.kind))})},
                       {"target_port", session.target ? session.target->port : Json{}},
                       {"target_protocol", session.target ? name_of(session.target->protocol) : Json{}},
                       {"target_path", {}},
                       {"attach", attach},
                       {"created_at", format_time(session.created_at)},
                       {"updated_at", format_time(session.updated_at)},
                       {"expires_at", format_time(session.expires_at)}});
}

std::string_view type_name(agent::FileType type) {
  switch (type) {
    case agent::FileType::kFile:
      return "file";
    case agent::FileType::kDirectory:
      return "directory";
    case agent::FileType::kSymlink:
      return "symlink";
    case agent::FileType::kOther:
      return "other";
  }
  std::unreachable();
}

}  // namespace

Json optional_time(std::optional<Time> time) { return time ? format_time(*time) : Json{}; }

Json ok_json() { return Json::object({{"ok", true}}); }

Json sandbox_json(const Sandbox& sandbox) {
  const auto& failure = sandbox.failure;
  Json json = Json::object({{"id", sandbox.id.text()},
                            {"name", sandbox.name},
                            {"state", name_of(sandbox.state)},
                            {"isolation", name_of(sandbox.isolation)},
                            {"failure_code", failure ? "runtime_failure" : Json{}},
                            {"failure_reason", failure ? failure->reason : Json{}},
                            {"console", failure ? failure->console : Json{}},
                            {"conditions", Json::array({ready_condition(sandbox)})},
                            {"template", sandbox.template_ref},
                            {"template_digest", sandbox.template_digest},
                            {"resources", resources_json(sandbox.requested)},
                            {"effective_resources", resources_json(sandbox.resources)},
                            {"metadata", metadata_json(sandbox.metadata)},
                            {"parent", parent_json(sandbox.parent)},
                            {"expires_at", optional_time(sandbox.expires_at)},
                            {"created_at", format_time(sandbox.created_at)},
                            {"updated_at", format_time(sandbox.updated_at)}});
  add_lifecycle(json, sandbox.lifecycle);
  return json;
}

Json snapshot_json(const Snapshot& snapshot) {
  return Json::object({{"id", snapshot.id.text()},
                       {"sandbox_id", snapshot.sandbox.text()},
                       {"snapshot_type", snapshot.has_memory ? "full" : "disk"},
                       {"state", "ready"},
                       {"label", snapshot.label},
                       {"retention_tier", name_of(snapshot.kind)},
                       {"size_bytes", snapshot.logical_bytes},
                       {"stored_bytes", snapshot.stored_bytes},
                       {"resources", resources_json(snapshot.resources)},
                       {"template", snapshot.template_ref},
                       {"template_digest", snapshot.template_digest},
                       {"failure_reason", {}},
                       {"created_at", format_time(snapshot.created_at)}});
}

Json operation_json(const Operation& operation) {
  return Json::object(
      {{"id", operation.id.text()},
       {"kind", name_of(operation.kind)},
       {"state", name_of(operation.state)},
       {"target_type", "sandbox"},
       {"target_id", operation.sandbox.text()},
       {"progress_message", went_wrong(operation) ? operation.error : name_of(operation.state)},
       {"terminal_error_code", error_code_json(operation)},
       {"terminal_error", error_json(operation)},
       {"result", result_json(operation)},
       {"created_at", format_time(operation.created_at)},
       {"updated_at", format_time(operation.updated_at())},
       {"started_at", optional_time(operation.started_at)},
       {"completed_at", optional_time(operation.completed_at)}});
}

Json template_json(const Template& source) {
  const std::string built_at = format_time(source.built_at);
  return Json::object({{"name", source.name},
                       {"aliases", Json::array_of(source.aliases)},
                       {"description", source.description},
                       {"created_at", built_at},
                       {"updated_at", built_at},
                       {"variants", Json::array({variant_json(source.name + ":latest", source, {})})}});
}

Json built_template_json(const BuiltTemplate& built) {
  const auto tag_json = [&](const Tag& tag) {
    return variant_json(fmt::format("{}:{}", built.name, tag.name), tag.release, tag.build.text());
  };
  return Json::object({{"name", built.name},
                       {"aliases", Json::array()},
                       {"description", ""},
                       {"created_at", format_time(built.created_at)},
                       {"updated_at", format_time(built.updated_at)},
                       {"variants", Json::array_of(built.tags, tag_json)}});
}

Json build_json(const Build& build) {
  const auto& failure = build.failure;
  const Json error =
      failure ? Json::object({{"message", failure->message}, {"step", unless_empty(failure->step)}}) : Json{};
  return Json::object({{"id", build.id.text()},
                       {"name", unless_empty(build.target.name)},
                       {"tags", Json::array_of(build.target.tags)},
                       {"resources", resources_json(build.target.resources)},
                       {"state", name_of(build.state)},
                       {"digest", build.release},
                       {"error", error},
                       {"created_at", format_time(build.created_at)},
                       {"ended_at", build.ended_at ? format_time(*build.ended_at) : Json{}}});
}

Json build_line_json(uint64_t seq, const BuildLine& line) {
  return Json::object({{"seq", seq},
                       {"time", format_time(line.time)},
                       {"level", level_name(line.level)},
                       {"step", unless_empty(line.step)},
                       {"text", line.text}});
}

Json command_json(const SessionGrant& grant) {
  const Session& session = grant.session;
  return Json::object({{"session_id", session.id.text()},
                       {"process_id", session.id.text()},
                       {"sandbox_id", session.sandbox.text()},
                       {"state", name_of(session.state)},
                       {"attach", attach_json(grant)},
                       {"created_at", format_time(session.created_at)},
                       {"updated_at", format_time(session.updated_at)},
                       {"expires_at", format_time(session.expires_at)}});
}

Json session_json(const Session& session) { return session_json_with(session, {}); }

Json granted_session_json(const SessionGrant& grant) {
  return session_json_with(grant.session, attach_json(grant));
}

Json process_json(const agent::ProcessInfo& process) {
  Json json = Json::object({{"process_id", process.spec.id},
                            {"pid", process.pid},
                            {"command", Json::array_of(process.spec.argv)},
                            {"cwd", unless_empty(process.spec.cwd)},
                            {"user", unless_empty(process.spec.user)},
                            {"tag", unless_empty(process.spec.tag)}});
  if (const auto& exit = process.exit) {
    json.add("state", "exited").add("exit_code", exit->code).add("exit_status", status_name(exit->status));
    json.add("ended_at", format_time(exit->ended_at));
    if (exit->signal != 0) json.add("signal", exit->signal);
  }
  return json;
}

Json file_json(const agent::FileInfo& file) {
  return Json::object({{"path", file.path},
                       {"name", file.name},
                       {"file_type", type_name(file.type)},
                       {"size_bytes", file.size},
                       {"mode", file.mode},
                       {"modified_at", format_time(file.modified_at)},
                       {"owner_uid", file.uid},
                       {"owner_gid", file.gid},
                       {"symlink_target", unless_empty(file.link_text)},
                       {"link_count", file.link_count}});
}

std::string_view status_name(agent::Exit::Status status) {
  switch (status) {
    case agent::Exit::Status::kExited:
      return "exited";
    case agent::Exit::Status::kSignaled:
      return "signaled";
    case agent::Exit::Status::kTimedOut:
      return "timed_out";
  }
  std::unreachable();
}

}  // namespace airlock::api::native
