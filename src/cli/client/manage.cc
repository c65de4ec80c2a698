// create, ls and inspect; and rm, pause and the others that act on each of several sandboxes.
#include <algorithm>

#include "base/text.h"
#include "cli/client/builds.h"
#include "cli/client/policy_flags.h"
#include "cli/client/sandbox_flags.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

using Filters = std::vector<http::Field>;

Result<Filters> parse_filters(const Words& texts) {
  constexpr std::string_view kDockersPrefix = "label=";
  Filters filters;
  for (std::string_view text : texts) {
    if (text.starts_with(kDockersPrefix) && std::ranges::count(text, '=') > 1) {
      text.remove_prefix(kDockersPrefix.size());
    }
    TRY(parse_label(text));
    filters.push_back({.name = "metadata", .value{text}});
  }
  return filters;
}

std::string labels_of(const json::value& sandbox) {
  std::string labels;
  if (const json::object* const metadata = field(sandbox, "metadata").if_object()) {
    for (const auto& [key, value] : *metadata) {
      labels += fmt::format("{}{}={}", labels.empty() ? "" : ",", std::string_view{key}, text_of(value));
    }
  }
  return labels;
}

std::string format_list(const json::array& sandboxes) {
  std::vector<Row> rows{{"ID", "NAME", "STATE", "TEMPLATE", "CREATED", "LABELS"}};
  for (const json::value& sandbox : sandboxes) {
    rows.push_back({text_of(field(sandbox, "id")).substr(0, kShortSandboxId), text_of(field(sandbox, "name")),
                    text_of(field(sandbox, "state")), text_of(field(sandbox, "template")),
                    time_of(field(sandbox, "created_at")), labels_of(sandbox)});
  }
  return format_table(std::move(rows));
}

std::string format_details(const json::value& sandbox) {
  const auto resource = [&](std::string_view key, std::string_view unit) {
    return text_of(field(field(sandbox, "effective_resources"), key)) + std::string{unit};
  };
  std::vector<Row> rows{{"ID:", text_of(field(sandbox, "id"))},
                        {"Name:", text_of(field(sandbox, "name"))},
                        {"State:", text_of(field(sandbox, "state"))},
                        {"Template:", text_of(field(sandbox, "template"))},
                        {"Isolation:", text_of(field(sandbox, "isolation"))},
                        {"CPUs:", resource("vcpu", "")},
                        {"Memory:", resource("memory_mib", " MiB")},
                        {"Disk:", resource("disk_mib", " MiB")},
                        {"Created:", time_of(field(sandbox, "created_at"))},
                        {"Idle deadline:", time_of(field(sandbox, "expires_at"))},
                        {"Max lifetime:", text_of(field(sandbox, "max_lifetime"))},
                        {"Labels:", labels_of(sandbox)},
                        {"Failure:", text_of(field(sandbox, "failure_reason"))}};
  const std::string console = text_of(field(sandbox, "console"));
  for (const std::string_view line : split(console, '\n'))
    rows.push_back({"Console:", std::string{trim(line)}});
  std::erase_if(rows, [](const Row& row) { return row[1].empty(); });
  return format_table(std::move(rows));
}

Task<Result<int>> show_one(ApiClient& api, std::string reference, bool as_json) {
  CO_TRY(const std::string id, co_await find_sandbox(api, std::move(reference)));
  CO_TRY(const json::value sandbox, co_await api.call("GET", sandbox_path(id)));
  co_return co_await print(as_json ? format_json(sandbox) : format_details(sandbox));
}

Task<Result<int>> create_one(ApiClient& api, json::value body, SandboxOptions typed, bool as_json) {
  CO_TRY(body, co_await resolve_origin(api, std::move(body), typed.pull));
  CO_TRY(co_await provide_secrets(api, std::move(typed.settings.policy)));
  CO_TRY(const json::value handle, co_await post_once_built(api, "/v1/sandboxes", std::move(body)));
  const std::string id = text_of(field(handle, "sandbox_id"));
  if (auto made = co_await finish_operation(api, handle); !made) {
    co_return while_doing("create " + id, std::move(made).error());
  }
  co_return co_await (as_json ? show_one(api, id, true) : print(printable(id) + '\n'));
}

Task<Result<int>> show_all(ApiClient& api, Filters filters, ListOptions options) {
  CO_TRY(const json::array sandboxes, co_await list_sandboxes(api, std::move(filters)));
  if (options.as_json) co_return co_await print(format_json(sandboxes));
  co_return co_await print(options.quiet ? format_ids(sandboxes) : format_list(sandboxes));
}

Task<Result<int>> act_on_all(ApiClient& api, std::string verb, Filters filters, ActOptions options) {
  int status = 0;
  const auto note = [&](const Error& error) {
    if (error.code == Code::kNotFound && (options.force || !filters.empty())) return;
    complain(error.message);
    status = 1;
  };

  // Names are all looked up first: a delete must not change what a later prefix means.
  Words ids;
  for (const std::string& reference : options.sandboxes) {
    const auto id = co_await find_sandbox(api, reference);
    if (!id && id.error().code != Code::kNotFound && id.error().code != Code::kConflict)
      co_return Failure{id.error()};
    if (!id) note(id.error());
    if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
  }
  if (!filters.empty()) {
    CO_TRY(const json::array sandboxes, co_await list_sandboxes(api, filters));
    for (const json::value& sandbox : sandboxes) ids.push_back(text_of(field(sandbox, "id")));
  }
  json::array changed;
  for (const std::string& id : ids) {
    const auto done = co_await perform(api, id, verb);
    if (!done) {
      note(done.error());
    } else if (!options.as_json) {
      std::ignore = co_await print(printable(id) + '\n');  // The work goes on with nobody reading.
    } else if (auto sandbox = co_await api.call("GET", sandbox_path(id))) {
      changed.push_back(*std::move(sandbox));
    }
  }
  if (options.as_json) CO_TRY(co_await print(format_json(changed)));
  co_return status;
}

}  // namespace

Result<int> create(const DataDirFlag& data_dir, const SandboxOptions& sandbox, bool as_json) {
  TRY(const json::value body, describe_sandbox(sandbox));
  return with_api(data_dir, [&](ApiClient& api) { return create_one(api, body, sandbox, as_json); });
}

Result<int> list(const DataDirFlag& data_dir, const ListOptions& options) {
  TRY(const Filters filters, parse_filters(options.filters));
  return with_api(data_dir, [&](ApiClient& api) { return show_all(api, filters, options); });
}

Result<int> inspect(const DataDirFlag& data_dir, const std::string& sandbox, bool as_json) {
  return with_api(data_dir, [&](ApiClient& api) { return show_one(api, sandbox, as_json); });
}

Result<int> act(const DataDirFlag& data_dir, const std::string& verb, const ActOptions& options) {
  if (options.sandboxes.empty() == options.filters.empty()) {
    return fail(Code::kInvalid, "{} takes either sandboxes or --filter KEY=VALUE", verb);
  }
  TRY(const Filters filters, parse_filters(options.filters));
  return with_api(data_dir, [&](ApiClient& api) {
    return act_on_all(api, verb == "rm" ? "delete" : verb, filters, options);
  });
}

}  // namespace airlock::cli
