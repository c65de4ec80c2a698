#include "cli/sandboxes.h"

#include "base/text.h"
#include "cli/env_file.h"
#include "cli/text_formats.h"
#include "model/ids.h"

namespace airlock::cli {
namespace {

constexpr size_t kCandidatesShown = 10;

// The hex digits of an id, or of what may be the start of one.
std::string digits_of(std::string id) {
  if (id.starts_with(SandboxIdKind::kPrefix)) id.erase(0, SandboxIdKind::kPrefix.size());
  std::erase(id, '-');
  return id;
}

Failure ambiguity(std::string_view reference, const Words& ids) {
  std::string shown;
  for (size_t i = 0; i < std::min(ids.size(), kCandidatesShown); ++i) shown += (i > 0 ? ", " : "") + ids[i];
  return fail(Code::kConflict, "\"{}\" could be any of {} sandboxes: {}{}", reference, ids.size(), shown,
              ids.size() > kCandidatesShown ? ", ..." : "");
}

Result<> add_size(json::object& resources, std::string_view key, std::string_view flag,
                  const std::optional<std::string>& text) {
  if (!text) return {};
  const auto mebibytes = parse_mebibytes(*text);
  if (!mebibytes) return while_doing(flag, mebibytes.error());
  resources[key] = *mebibytes;
  return {};
}

Result<json::object> describe_resources(const SandboxOptions& options) {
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

}  // namespace

std::string sandbox_path(std::string_view id) { return "/v1/sandboxes/" + http::escape(id); }

Task<Result<json::array>> list_sandboxes(ApiClient& api, std::vector<http::Field> filters) {
  json::array sandboxes;
  std::string cursor;
  do {
    std::vector<http::Field> query = filters;
    if (!cursor.empty()) query.push_back({.name = "cursor", .value = cursor});
    CO_TRY(const json::value page, co_await api.call("GET", "/v1/sandboxes" + http::format_query(query)));
    for (const json::value& sandbox : items_of(field(page, "data"))) sandboxes.push_back(sandbox);
    cursor = text_of(field(page, "next_cursor"));
  } while (!cursor.empty());
  co_return sandboxes;
}

Task<Result<std::string>> find_sandbox(ApiClient& api, std::string reference) {
  if (SandboxId::parse(reference)) co_return reference;
  CO_TRY(const json::array sandboxes, co_await list_sandboxes(api, {}));
  const std::string digits = digits_of(reference);
  Words named;
  Words prefixed;
  for (const json::value& sandbox : sandboxes) {
    const std::string id = text_of(field(sandbox, "id"));
    if (!reference.empty() && text_of(field(sandbox, "name")) == reference) named.push_back(id);
    if (!digits.empty() && digits_of(id).starts_with(digits)) prefixed.push_back(id);
  }
  const Words& ids = named.empty() ? prefixed : named;
  if (ids.empty()) co_return fail(Code::kNotFound, "no sandbox has the name or the id \"{}\"", reference);
  if (ids.size() > 1) co_return ambiguity(reference, ids);
  co_return ids.front();
}

Result<json::value> describe_sandbox(const SandboxOptions& options) {
  if (!options.allow.empty()) {
    return fail(Code::kUnsupported, "--allow is not supported: sandboxes have no network in this version");
  }
  json::object body;
  body["template"] = options.template_name;
  if (options.name) body["name"] = *options.name;
  TRY(body["resources"], describe_resources(options));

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

// The server ends every operation within a deadline of its own.
Task<Result<>> finish_operation(ApiClient& api, json::value handle) {
  const std::string target =
      fmt::format("/v1/operations/{}?wait=60", http::escape(text_of(field(handle, "operation_id"))));
  json::value operation = field(handle, "operation");
  while (operation.is_null() || field(operation, "state") == "queued" ||
         field(operation, "state") == "running") {
    CO_TRY(operation, co_await api.call("GET", target));
  }
  const std::string state = text_of(field(operation, "state"));
  if (state == "succeeded") co_return Result<>{};
  const std::string reason = text_of(field(field(operation, "terminal_error"), "message"));
  co_return fail(Code::kInternal, "{}", reason.empty() ? "the operation ended as " + state : reason);
}

Task<Result<>> delete_sandbox(ApiClient& api, std::string id) {
  CO_TRY(json::value handle, co_await api.call("DELETE", sandbox_path(id)));
  co_return co_await finish_operation(api, std::move(handle));
}

}  // namespace airlock::cli
