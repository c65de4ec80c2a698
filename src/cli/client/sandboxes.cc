#include "cli/client/sandboxes.h"

#include "base/text.h"
#include "cli/client/builds.h"
#include "cli/client/env_file.h"
#include "cli/client/naming.h"
#include "cli/client/policy_flags.h"
#include "cli/console.h"
#include "cli/text_formats.h"
#include "model/build.h"
#include "model/ids.h"

namespace airlock::cli {
namespace {

Result<> add_time(json::object& object, std::string_view key, std::string_view flag,
                  const std::string& text) {
  const auto time = parse_timeout(text);
  if (!time) return while_doing(flag, time.error());
  object[key] = *time;
  return {};
}

Result<> add_lifecycle(json::object& body, const SettingsOptions& options) {
  constexpr const char* kNone = "none";
  if (options.idle_action && !options.idle_timeout)
    return fail(Code::kInvalid, "--idle-action needs --idle-timeout");
  if (options.idle_timeout == kNone) {
    body["auto_lifecycle"].emplace_object();
  } else if (options.idle_timeout) {
    TRY(add_time(body, "idle_timeout", "--idle-timeout", *options.idle_timeout));
    if (options.idle_action) body["idle_action"] = *options.idle_action;
  }
  if (options.max_lifetime == kNone) {
    body["max_lifetime"] = kNone;
  } else if (options.max_lifetime) {
    TRY(add_time(body, "max_lifetime", "--max-lifetime", *options.max_lifetime));
  }
  if (!options.checkpoint_every) {
    if (options.checkpoint_keep) return fail(Code::kInvalid, "--checkpoint-keep needs --checkpoint-every");
    return {};
  }
  json::object& checkpoints = body["checkpoints"].emplace_object();
  if (options.checkpoint_every == kNone) return {};
  if (options.checkpoint_keep) {
    const auto keep = parse_number<int64_t>(*options.checkpoint_keep);
    if (!keep)
      return fail(Code::kInvalid, "--checkpoint-keep: \"{}\" is not a whole number",
                  *options.checkpoint_keep);
    checkpoints["keep"] = *keep;
  }
  return add_time(checkpoints, "every", "--checkpoint-every", *options.checkpoint_every);
}

Result<> add_size(json::object& resources, std::string_view key, std::string_view flag,
                  const std::optional<std::string>& text) {
  if (!text) return {};
  const auto mebibytes = parse_mebibytes(*text);
  if (!mebibytes) return while_doing(flag, mebibytes.error());
  resources[key] = *mebibytes;
  return {};
}

}  // namespace

std::string sandbox_path(std::string_view id) { return "/v1/sandboxes/" + http::escape(id); }
std::string snapshot_path(std::string_view id) { return "/v1/snapshots/" + http::escape(id); }

Task<Result<json::array>> list_all(ApiClient& api, std::string path, std::vector<http::Field> filters) {
  json::array items;
  std::string cursor;
  do {
    std::vector<http::Field> query = filters;
    if (!cursor.empty()) query.push_back({.name = "cursor", .value = cursor});
    CO_TRY(const json::value page, co_await api.call("GET", path + http::format_query(query)));
    for (const json::value& item : items_of(field(page, "data"))) items.push_back(item);
    cursor = text_of(field(page, "next_cursor"));
  } while (!cursor.empty());
  co_return items;
}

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

Result<json::object> describe_settings(const SettingsOptions& options) {
  json::object body;
  if (options.name) body["name"] = *options.name;
  TRY(add_lifecycle(body, options));
  if (!options.policy.empty()) {
    TRY(body["network_policy"], describe_policy(options.policy));
  }

  json::object& metadata = body["metadata"].emplace_object();
  for (const std::string& text : options.labels) {
    TRY(const Label label, parse_label(text));
    metadata[label.key] = label.value;
  }
  TRY(const Variables variables, collect_variables(options.env));
  json::object& env = body["env"].emplace_object();
  for (const auto& [name, value] : variables) env[name] = value;
  return body;
}

Result<json::object> describe_resources(const ResourceOptions& options) {
  json::object resources;
  if (options.cpus) {
    const double cpus = parse_number<double>(*options.cpus).value_or(0);
    const bool in_range = cpus >= 1 && cpus <= UINT32_MAX;  // Not so for NaN.
    if (!in_range || cpus != static_cast<uint32_t>(cpus)) {
      return fail(Code::kInvalid, "--cpus: \"{}\" is not a whole number of CPUs", *options.cpus);
    }
    resources["vcpu"] = static_cast<uint32_t>(cpus);
  }
  TRY(add_size(resources, "memory_mib", "--memory", options.memory));
  TRY(add_size(resources, "disk_mib", "--disk", options.disk));
  return resources;
}

Result<json::value> describe_sandbox(const SandboxOptions& options) {
  if (options.snapshot && options.template_name)
    return fail(Code::kInvalid, "--snapshot cannot go with --template");
  if (options.image && (options.snapshot || options.template_name))
    return fail(Code::kInvalid, "--image cannot go with --template or --snapshot");
  if (options.disk_only && !options.snapshot) return fail(Code::kInvalid, "--disk-only needs --snapshot");
  if (!options.image && (options.pull || options.login.user || options.login.password_on_input))
    return fail(Code::kInvalid, "--pull and a registry's login need --image");
  if (options.login.password_on_input && options.settings.policy.file == "-")
    return fail(Code::kInvalid, "--policy - and --registry-password-stdin cannot share standard input");
  TRY(json::object body, describe_settings(options.settings));
  if (options.snapshot) {
    body["snapshot"] = *options.snapshot;
    body["disk_only"] = options.disk_only;
  } else if (options.image) {
    body["image"] = *options.image;
    TRY(const auto login, read_login(options.login));
    if (login) body["registry_login"] = {{"username", login->username}, {"password", login->password}};
  } else {
    body["template"] = options.template_name.value_or("base");
  }
  TRY(body["resources"], describe_resources(options.resources));
  return body;
}

Task<Result<json::value>> resolve_origin(ApiClient& api, json::value body, bool pull) {
  if (const json::value& image = field(body, "image"); !image.is_null()) {
    json::object request{{"image", image}, {"registry_login", field(body, "registry_login")}, {"pull", pull}};
    const std::string notice =
        pull ? fmt::format("pulling the image {}", text_of(image))
             : fmt::format("the image {} is being built, for its first use", text_of(image));
    CO_TRY(co_await ensure_built(api, std::move(request), notice));
  }
  if (field(body, "snapshot").is_null()) co_return body;
  CO_TRY(const std::string id, co_await find_snapshot(api, text_of(field(body, "snapshot"))));
  body.as_object()["snapshot"] = id;
  co_return body;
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

std::string time_of(const json::value& time) {
  return time.is_null() ? "" : text_of(time).substr(0, 19) + 'Z';
}

std::string format_ids(const json::array& items) {
  std::string ids;
  for (const json::value& item : items) ids += printable(text_of(field(item, "id"))) + '\n';
  return ids;
}

Task<Result<int>> print(std::string text) {
  CO_TRY(co_await write_output(std::move(text)));
  co_return 0;
}

}  // namespace airlock::cli
