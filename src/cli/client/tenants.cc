// tenant: creating and showing tenants, and setting their quotas.
#include <array>

#include "base/text.h"
#include "cli/client/team.h"
#include "cli/client/team_names.h"
#include "cli/console.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

constexpr const char* kTenantsPath = "/v1/tenants";

struct Quota {
  std::string_view key;
  std::string_view flag;
  std::string_view heading;
  std::string_view label;
  std::optional<std::string> QuotaOptions::* typed;
  uint64_t unit_bytes = 0;  // Of the API's number; 0 for a count.
};

constexpr std::array kQuotas{
    Quota{"sandboxes", "--sandboxes", "SANDBOXES", "Sandboxes:", &QuotaOptions::sandboxes},
    Quota{"vcpu", "--cpus", "CPUS", "CPUs:", &QuotaOptions::cpus},
    Quota{"memory_mib", "--memory", "MEMORY", "Memory:", &QuotaOptions::memory, kMiB},
    Quota{"disk_mib", "--disk", "DISK", "Disk:", &QuotaOptions::disk, kMiB},
    Quota{"stored_bytes", "--stored", "STORED", "Stored:", &QuotaOptions::stored, 1},
    Quota{"requests_per_second", "--rate", "RATE", "Rate:", &QuotaOptions::rate}};

Result<json::value> parse_quota(const Quota& quota, std::string_view text) {
  if (text == "none") return json::value{};
  if (quota.unit_bytes == 0 || text == "0") {
    const auto count = parse_number<uint32_t>(text);
    if (!count)
      return fail(Code::kInvalid, "\"{}\" is not a whole number up to {}, or none", text, UINT32_MAX);
    return json::value(*count);
  }
  TRY(const uint64_t mebibytes, parse_mebibytes(text));
  return json::value(mebibytes * kMiB / quota.unit_bytes);
}

Result<json::object> describe_quotas(const QuotaOptions& options) {
  json::object quotas;
  for (const Quota& quota : kQuotas) {
    const std::optional<std::string>& text = options.*quota.typed;
    if (!text) continue;
    const auto value = parse_quota(quota, *text);
    if (!value) return while_doing(quota.flag, value.error());
    quotas[quota.key] = *value;
  }
  return quotas;
}

// "3 of 10", or "3" with no limit. A rate has only its limit.
std::string format_quota(const json::value& tenant, const Quota& quota) {
  const auto amount = [&](std::string_view part) {
    std::string text = text_of(field(field(tenant, part), quota.key));
    const auto number = parse_number<uint64_t>(text);
    if (!number || quota.unit_bytes == 0) return text;
    return *number > UINT64_MAX / quota.unit_bytes ? text + " MiB" : format_bytes(*number * quota.unit_bytes);
  };
  const std::string limit = amount("quotas");
  if (quota.typed == &QuotaOptions::rate) return limit.empty() ? "any" : limit + "/s";
  return limit.empty() ? amount("usage") : fmt::format("{} of {}", amount("usage"), limit);
}

std::string format_name(const json::value& tenant) {
  return printable(text_of(field(tenant, "name"))) + '\n';
}

std::string format_details(const json::value& tenant, const VerbOptions& options) {
  if (options.as_json) return format_json(tenant);
  if (options.quiet || options.verb == "create") return format_name(tenant);
  std::vector<Row> rows{{"Name:", text_of(field(tenant, "name"))},
                        {"Created:", time_of(field(tenant, "created_at"))}};
  for (const Quota& quota : kQuotas) rows.push_back({std::string{quota.label}, format_quota(tenant, quota)});
  return format_table(std::move(rows));
}

Task<Result<int>> show_all(ApiClient& api, VerbOptions options) {
  CO_TRY(const json::array tenants, co_await list_all(api, kTenantsPath));
  if (options.as_json) co_return co_await print(format_json(tenants));
  std::string names;
  std::vector<Row> rows{{"NAME"}};
  for (const Quota& quota : kQuotas) rows.back().emplace_back(quota.heading);
  for (const json::value& tenant : tenants) {
    names += format_name(tenant);
    rows.push_back({text_of(field(tenant, "name"))});
    for (const Quota& quota : kQuotas) rows.back().push_back(format_quota(tenant, quota));
  }
  co_return co_await print(options.quiet ? names : format_table(std::move(rows)));
}

Task<Result<json::value>> ask(ApiClient& api, VerbOptions options, json::object quotas) {
  std::optional<std::string> name;
  if (!options.operands.empty()) name = options.operands[0];
  if (options.verb == "create") {
    json::object body{{"name", name.value_or("")}, {"quotas", std::move(quotas)}};
    co_return co_await api.call("POST", kTenantsPath, std::move(body));
  }
  CO_TRY(const std::string path, co_await find_tenant_path(api, name));
  if (options.verb == "show") co_return co_await api.call("GET", path);
  co_return co_await api.call("PATCH", path + "/quotas", std::move(quotas));
}

Task<Result<int>> on_one(ApiClient& api, VerbOptions options, json::object quotas) {
  CO_TRY(const json::value tenant, co_await ask(api, options, std::move(quotas)));
  co_return co_await print(format_details(tenant, options));
}

}  // namespace

Result<int> manage_tenants(const DataDirFlag& data_dir, const VerbOptions& options,
                           const QuotaOptions& quotas) {
  const std::string& verb = options.verb;
  const bool sets_quotas = verb == "create" || verb == "quota";
  if (verb != "show" && (options.operands.empty() ? verb != "ls" : !sets_quotas))
    return fail(Code::kInvalid, "tenant takes create NAME, ls, show [NAME] or quota NAME");
  TRY(const json::object limits, describe_quotas(quotas));
  if (!sets_quotas && !limits.empty())
    return fail(Code::kInvalid, "tenant {} changes no quota; use tenant quota NAME", verb);
  if (verb == "quota" && limits.empty())
    return fail(Code::kInvalid, "tenant quota needs a quota to set, such as --memory 16g or --rate none");
  return with_api(data_dir, [&](ApiClient& api) {
    return verb == "ls" ? show_all(api, options) : on_one(api, options, limits);
  });
}

}  // namespace airlock::cli
