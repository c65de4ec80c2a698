#include "cli/client/team_names.h"

#include "cli/client/naming.h"

namespace airlock::cli {
namespace {

constexpr Naming kKeys{.one = "key", .many = "keys", .id_prefix = "key_", .name_key = "name"};
constexpr size_t kWholeKeyId = 40;

}  // namespace

Task<Result<std::string>> find_tenant_path(ApiClient& api, std::optional<std::string> name) {
  if (!name) {
    CO_TRY(const json::value caller, co_await api.call("GET", "/v1/whoami"));
    name = text_of(field(field(caller, "key"), "tenant"));
  }
  // As from a variable that is not set. It must not come to mean the operator's own tenant.
  if (name->empty()) co_return fail(Code::kInvalid, "the tenant's name is empty");
  co_return "/v1/tenants/" + http::escape(*name);
}

Task<Result<std::string>> find_key(ApiClient& api, std::string tenant_path, std::string reference) {
  if (reference.starts_with(kKeys.id_prefix) && reference.size() == kWholeKeyId) co_return reference;
  CO_TRY(const json::array keys, co_await list_all(api, tenant_path + "/keys"));
  json::array active;
  for (const json::value& key : keys) {
    if (field(key, "state") == "active" && text_of(field(key, "name")) == reference) active.push_back(key);
  }
  co_return pick(active.empty() ? keys : active, reference, kKeys);
}

}  // namespace airlock::cli
