#include "cli/client/sandboxes.h"

#include "cli/client/naming.h"
#include "model/build.h"
#include "model/ids.h"

namespace airlock::cli {

std::string sandbox_path(std::string_view id) { return "/v1/sandboxes/" + http::escape(id); }
std::string snapshot_path(std::string_view id) { return "/v1/snapshots/" + http::escape(id); }

Task<Result<json::array>> list_sandboxes(ApiClient& api, std::vector<http::Field> filters) {
  return list_all(api, "/v1/sandboxes", std::move(filters));
}

Task<Result<json::array>> list_snapshots(ApiClient& api, std::optional<std::string> sandbox_id) {
  std::vector<http::Field> filters;
  if (sandbox_id) filters.push_back({.name = "sandbox_id", .value = *sandbox_id});
  return list_all(api, "/v1/snapshots", std::move(filters));
}

Task<Result<std::string>> find_sandbox(ApiClient& api, std::string reference) {
  if (SandboxId::parse(reference)) co_return reference;
  // A name wins, and the server can find one without sending all that a tenant has.
  json::array sandboxes;
  if (!reference.empty()) {
    CO_TRY(sandboxes, co_await list_sandboxes(api, {{.name = "name", .value = reference}}));
  }
  if (sandboxes.empty()) {
    CO_TRY(sandboxes, co_await list_sandboxes(api, {}));
  }
  co_return pick(sandboxes, reference, {"sandbox", "sandboxes", SandboxIdKind::kPrefix, "name"});
}

Task<Result<std::string>> find_snapshot(ApiClient& api, std::string reference,
                                        std::optional<std::string> sandbox_id) {
  if (SnapshotId::parse(reference)) co_return reference;
  CO_TRY(const json::array snapshots, co_await list_snapshots(api, sandbox_id));
  co_return pick(snapshots, reference, {"snapshot", "snapshots", SnapshotIdKind::kPrefix, "label"},
                 sandbox_id.has_value());
}

Task<Result<std::string>> find_build(ApiClient& api, std::string reference) {
  if (BuildId::parse(reference)) co_return reference;
  CO_TRY(const json::array builds, co_await list_all(api, "/v1/builds"));
  co_return pick(builds, reference, {"build", "builds", BuildIdKind::kPrefix, "name"}, true);
}

// The server ends every operation within a deadline of its own.
Task<Result<json::value>> finish_operation(ApiClient& api, json::value handle) {
  const std::string target =
      fmt::format("/v1/operations/{}?wait=60", http::escape(text_of(field(handle, "operation_id"))));
  json::value operation = field(handle, "operation");
  while (operation.is_null() || field(operation, "state") == "queued" ||
         field(operation, "state") == "running") {
    CO_TRY(operation, co_await api.call("GET", target));
  }
  const std::string state = text_of(field(operation, "state"));
  if (state == "succeeded") co_return operation;
  const std::string reason = text_of(field(field(operation, "terminal_error"), "message"));
  co_return fail(Code::kInternal, "{}", reason.empty() ? "the operation ended as " + state : reason);
}

Task<Result<json::value>> perform(ApiClient& api, std::string id, std::string verb, json::value body) {
  auto done = co_await (
      verb == "delete" ? api.call("DELETE", sandbox_path(id))
                       : api.call("POST", fmt::format("{}:{}", sandbox_path(id), verb), std::move(body)));
  if (done) done = co_await finish_operation(api, *std::move(done));
  if (!done) co_return while_doing(fmt::format("{} {}", verb, id), std::move(done).error());
  co_return done;
}

}  // namespace airlock::cli
