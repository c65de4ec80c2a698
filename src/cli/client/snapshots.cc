// checkpoint, rollback, fork and snapshot.
#include <algorithm>

#include "base/text.h"
#include "cli/client/policy_flags.h"
#include "cli/client/sandbox_flags.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

constexpr size_t kShortSnapshotId = 13;  // "snap_" and eight digits.

std::string size_of(const json::value& bytes) {
  return format_bytes(bytes.is_int64() ? static_cast<uint64_t>(bytes.get_int64()) : 0);
}

std::string format_list(const json::array& snapshots) {
  std::vector<Row> rows{{"ID", "LABEL", "SANDBOX", "KIND", "TYPE", "SIZE", "STORED", "CREATED"}};
  for (const json::value& snapshot : snapshots) {
    const auto text = [&](std::string_view key) { return text_of(field(snapshot, key)); };
    rows.push_back({text("id").substr(0, kShortSnapshotId), text("label"),
                    text("sandbox_id").substr(0, kShortSandboxId), text("retention_tier"),
                    text("snapshot_type"), size_of(field(snapshot, "size_bytes")),
                    size_of(field(snapshot, "stored_bytes")), time_of(field(snapshot, "created_at"))});
  }
  return format_table(std::move(rows));
}

Task<Result<int>> checkpoint_one(ApiClient& api, CheckpointOptions options) {
  CO_TRY(const std::string id, co_await find_sandbox(api, options.sandbox));
  json::object body;
  if (options.label) body["label"] = *options.label;
  CO_TRY(const json::value operation, co_await perform(api, id, "checkpoint", std::move(body)));
  const std::string snapshot = text_of(field(field(operation, "result"), "snapshot_id"));
  if (!options.as_json) co_return co_await print(printable(snapshot) + '\n');
  CO_TRY(const json::value details, co_await api.call("GET", snapshot_path(snapshot)));
  co_return co_await print(format_json(details));
}

Task<Result<int>> roll_back_one(ApiClient& api, RollbackOptions options) {
  CO_TRY(const std::string id, co_await find_sandbox(api, options.sandbox));
  json::object body;
  CO_TRY(const std::string snapshot, co_await find_snapshot(api, options.snapshot, id));
  body["snapshot_name"] = snapshot;
  body["disk_only"] = options.disk_only;
  CO_TRY(co_await perform(api, id, "rollback", std::move(body)));
  co_return co_await print(printable(id) + '\n');
}

Task<Result<int>> fork_one(ApiClient& api, ForkOptions options, json::object body) {
  CO_TRY(const std::string id, co_await find_sandbox(api, options.sandbox));
  CO_TRY(co_await provide_secrets(api, options.children.policy));
  CO_TRY(const json::value operation, co_await perform(api, id, "fork", std::move(body)));
  int status = 0;
  std::string ids;
  json::array children;
  for (const json::value& result : items_of(field(field(operation, "result"), "results"))) {
    const std::string child = text_of(field(result, "sandbox_id"));
    if (field(result, "state") != "succeeded") {
      complain(fmt::format("create {}: {}", child, text_of(field(field(result, "error"), "message"))));
      status = 1;
    } else if (options.as_json) {
      CO_TRY(children.emplace_back(nullptr), co_await api.call("GET", sandbox_path(child)));
    } else {
      ids += printable(child) + '\n';
    }
  }
  CO_TRY(co_await print(options.as_json ? format_json(children) : ids));
  co_return status;
}

Task<Result<json::array>> all_or_those_of(ApiClient& api, std::optional<std::string> reference) {
  if (reference) {
    CO_TRY(reference, co_await find_sandbox(api, *reference));
  }
  co_return co_await list_snapshots(api, reference);
}

Task<Result<int>> show_all(ApiClient& api, VerbOptions options) {
  std::optional<std::string> sandbox;
  if (!options.operands.empty()) sandbox = options.operands[0];
  CO_TRY(const json::array snapshots, co_await all_or_those_of(api, sandbox));
  if (options.as_json) co_return co_await print(format_json(snapshots));
  co_return co_await print(options.quiet ? format_ids(snapshots) : format_list(snapshots));
}

// Complains of those that it cannot find, and then sets `status`.
Task<Result<Words>> find_each(ApiClient& api, Words references, int& status) {
  Words ids;
  for (const std::string& reference : references) {
    const auto id = co_await find_snapshot(api, reference);
    if (!id && id.error().code != Code::kNotFound && id.error().code != Code::kConflict)
      co_return Failure{id.error()};
    if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
    if (id) continue;
    complain(id.error().message);
    status = 1;
  }
  co_return ids;
}

Task<Result<int>> remove_each(ApiClient& api, VerbOptions options) {
  int status = 0;
  CO_TRY(const Words ids, co_await find_each(api, options.operands, status));
  for (const std::string& id : ids) {
    const auto deleted = co_await api.call("DELETE", snapshot_path(id));
    if (deleted) {
      std::ignore = co_await print(printable(id) + '\n');
    } else {
      complain(deleted.error().message);
      status = 1;
    }
  }
  co_return status;
}

Task<Result<int>> verify_each(ApiClient& api, VerbOptions options) {
  int status = 0;
  CO_TRY(Words ids, co_await find_each(api, options.operands, status));
  if (options.operands.empty()) {
    CO_TRY(const json::array all, co_await list_snapshots(api, std::nullopt));
    for (const json::value& snapshot : all) ids.push_back(text_of(field(snapshot, "id")));
  }
  json::array verdicts;
  for (const std::string& id : ids) {
    const auto verdict = co_await api.call("POST", snapshot_path(id) + ":verify");
    if (!verdict && verdict.error().code == Code::kNotFound && options.operands.empty())
      continue;  // Gone meanwhile.
    if (!verdict) co_return Failure{verdict.error()};
    const bool ok = field(*verdict, "ok") == true;
    if (!ok) status = 1;
    verdicts.push_back(*verdict);
    if (options.as_json || (ok && options.quiet)) continue;
    const std::string finding = ok ? " ok" : " damaged: " + text_of(field(*verdict, "problem"));
    CO_TRY(co_await print(printable(options.quiet ? id : id + finding) + '\n'));
  }
  if (options.as_json) CO_TRY(co_await print(format_json(verdicts)));
  co_return status;
}

}  // namespace

Result<int> checkpoint(const DataDirFlag& data_dir, const CheckpointOptions& options) {
  return with_api(data_dir, [&](ApiClient& api) { return checkpoint_one(api, options); });
}

Result<int> roll_back(const DataDirFlag& data_dir, const RollbackOptions& options) {
  return with_api(data_dir, [&](ApiClient& api) { return roll_back_one(api, options); });
}

Result<int> fork_sandbox(const DataDirFlag& data_dir, const ForkOptions& options) {
  TRY(json::object body, describe_settings(options.children));
  body["count"] = options.count;
  return with_api(data_dir, [&](ApiClient& api) { return fork_one(api, options, body); });
}

Result<int> manage_snapshots(const DataDirFlag& data_dir, const VerbOptions& options) {
  Task<Result<int>> (*command)(ApiClient&, VerbOptions) = nullptr;
  if (options.verb == "ls" && options.operands.size() <= 1) command = show_all;
  if (options.verb == "rm" && !options.operands.empty()) command = remove_each;
  if (options.verb == "verify") command = verify_each;
  if (command == nullptr) {
    return fail(Code::kInvalid, "snapshot takes ls [SANDBOX], rm SNAPSHOT... or verify [SNAPSHOT...]");
  }
  return with_api(data_dir, [&](ApiClient& api) { return command(api, options); });
}

}  // namespace airlock::cli
