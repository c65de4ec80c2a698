// key and whoami.
#include <algorithm>

#include "base/text.h"
#include "cli/client/team.h"
#include "cli/client/team_names.h"
#include "cli/console.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

// As --role spells it.
std::string role_of(const json::value& key) {
  std::string role = text_of(field(key, "role"));
  std::ranges::replace(role, '_', '-');
  return role;
}

std::string time_or_never(const json::value& time) { return time.is_null() ? "never" : time_of(time); }

Result<json::object> describe_key(const std::string& name, const KeyOptions& options) {
  std::string role = options.role.value_or("member");
  if (role == "read-only") role = "read_only";
  if (role != "admin" && role != "member" && role != "read_only")
    return fail(Code::kInvalid, "--role: \"{}\" is not admin, member or read-only", role);
  json::object body{{"name", name}, {"role", role}};
  if (options.expires) {
    // Elsewhere a bare number is seconds, but here it is as likely to mean days.
    if (parse_number<double>(*options.expires))
      return fail(Code::kInvalid, "--expires: \"{}\" needs a unit, as in 12h or 30d", *options.expires);
    const auto time = parse_timeout(*options.expires);
    if (!time) return while_doing("--expires", time.error());
    body["expires_in"] = *time;
  }
  return body;
}

Task<Result<int>> create_one(ApiClient& api, std::string path, json::object body, VerbOptions options) {
  CO_TRY(const json::value key, co_await api.call("POST", path + "/keys", std::move(body)));
  if (options.as_json) co_return co_await print(format_json(key));
  if (!options.quiet) {
    complain(fmt::format("made {} (tenant {}, role {}, expires {}); its secret is shown only this once",
                         text_of(field(key, "id")), text_of(field(key, "tenant")), role_of(key),
                         time_or_never(field(key, "expires_at"))));
  }
  co_return co_await print(printable(text_of(field(key, "secret"))) + '\n');
}

Task<Result<int>> show_all(ApiClient& api, std::string path, VerbOptions options) {
  CO_TRY(const json::array keys, co_await list_all(api, path + "/keys"));
  if (options.as_json || options.quiet)
    co_return co_await print(options.quiet ? format_ids(keys) : format_json(keys));
  std::vector<Row> rows{{"ID", "NAME", "ROLE", "STATE", "CREATED", "EXPIRES", "LAST USED"}};
  for (const json::value& key : keys) {
    rows.push_back({text_of(field(key, "id")).substr(0, kShortKeyId), text_of(field(key, "name")),
                    role_of(key), text_of(field(key, "state")), time_of(field(key, "created_at")),
                    time_or_never(field(key, "expires_at")), time_or_never(field(key, "last_used_at"))});
  }
  co_return co_await print(format_table(std::move(rows)));
}

Task<Result<json::value>> revoke_one(ApiClient& api, std::string path, std::string reference) {
  CO_TRY(const std::string id, co_await find_key(api, path, std::move(reference)));
  co_return co_await api.call("DELETE", fmt::format("{}/keys/{}", path, http::escape(id)));
}

Task<Result<int>> revoke_each(ApiClient& api, std::string path, VerbOptions options) {
  json::array revoked;
  for (const std::string& reference : options.operands) {
    const auto key = co_await revoke_one(api, path, reference);
    if (key) revoked.push_back(*key);
    if (!key) complain(key.error().message);
  }
  CO_TRY(co_await print(options.as_json ? format_json(revoked) : format_ids(revoked)));
  co_return revoked.size() == options.operands.size() ? 0 : 1;
}

Task<Result<int>> on_keys(ApiClient& api, std::optional<std::string> tenant, json::object body,
                          VerbOptions options) {
  CO_TRY(const std::string path, co_await find_tenant_path(api, std::move(tenant)));
  if (options.verb == "create") co_return co_await create_one(api, path, std::move(body), options);
  co_return co_await (options.verb == "ls" ? show_all : revoke_each)(api, path, options);
}

Task<Result<int>> show_own_key(ApiClient& api, bool as_json) {
  CO_TRY(const json::value caller, co_await api.call("GET", "/v1/whoami"));
  if (as_json) co_return co_await print(format_json(caller));
  const json::value& key = field(caller, "key");
  std::vector<Row> rows{{"Tenant:", text_of(field(key, "tenant"))},
                        {"Role:", role_of(key) + (field(caller, "operator") == true ? " (operator)" : "")},
                        {"Key:", text_of(field(key, "id"))},
                        {"Name:", text_of(field(key, "name"))},
                        {"Expires:", time_or_never(field(key, "expires_at"))}};
  co_return co_await print(format_table(std::move(rows)));
}

}  // namespace

Result<int> manage_keys(const DataDirFlag& data_dir, const VerbOptions& options, const KeyOptions& key) {
  const std::string& verb = options.verb;
  const size_t count = options.operands.size();
  const bool is_known =
      (verb == "create" && count == 1) || (verb == "ls" && count == 0) || (verb == "revoke" && count > 0);
  if (!is_known) return fail(Code::kInvalid, "key takes create NAME, ls or revoke KEY...");
  json::object body;
  if (verb == "create") {
    TRY(body, describe_key(options.operands[0], key));
  } else if (key.role || key.expires) {
    return fail(Code::kInvalid, "--role and --expires are for key create");
  }
  return with_api(data_dir, [&](ApiClient& api) { return on_keys(api, key.tenant, body, options); });
}

Result<int> show_caller(const DataDirFlag& data_dir, bool as_json) {
  return with_api(data_dir, [&](ApiClient& api) { return show_own_key(api, as_json); });
}

}  // namespace airlock::cli
