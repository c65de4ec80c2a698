// Tenants, their keys and quotas, and the audit log.
#include "api/native/handlers.h"
#include "api/native/parameters.h"
#include "api/native/schemas.h"
#include "model/quota.h"

namespace airlock::api::native {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): the schemas are written in that vocabulary.
using enum Role;

Schema tenant_name() { return string(1, 63).matching("^[a-z0-9][a-z0-9-]*$"); }
Schema role() { return one_of({"read_only", "member", "admin"}); }

// A misspelt quota must not pass for one that was set.
Schema quotas() {
  std::vector<Property> limits;
  for (const std::string_view name : kQuotaNames) {
    const Quota quota = parse_quota(name).value();
    limits.push_back(maybe(name, integer(least_limit(quota), most_limit(quota))));
  }
  return object(std::move(limits)).closed().described("Null is no limit.").named("Quotas");
}

Schema tenant() {
  return object({{"name", tenant_name()},
                 {"created_at", time()},
                 {"quotas", quotas()},
                 {"usage", map(integer())}})
      .named("Tenant");
}

std::vector<Property> key_properties() {
  return {{"id", schemas::key_id()},
          {"tenant", tenant_name()},
          {"name", string()},
          {"role", role()},
          {"state", one_of({"active", "expired", "revoked"})},
          {"created_at", time()},
          {"created_by", schemas::key_id().or_null()},
          {"expires_at", time().or_null()},
          {"revoked_at", time().or_null()},
          {"last_used_at", time().or_null()}};
}

Schema api_key() { return object(key_properties()).named("Key"); }

Schema new_key() {
  std::vector<Property> properties = key_properties();
  properties.push_back({"secret", string().described("Shown this once.")});
  return object(std::move(properties)).named("NewKey");
}

Schema audit_entry() {
  return object({{"seq", integer()},
                 {"time", time()},
                 {"key_id", schemas::key_id()},
                 {"key_name", string()},
                 {"key_tenant", tenant_name()},
                 {"action", string()},
                 {"method", string()},
                 {"path", string()},
                 {"target", string().or_null()},
                 {"status", integer().or_null().described("Null if the client left before the reply.")},
                 {"address", string()},
                 {"request_id", string()}})
      .named("AuditEntry");
}

JsonBody small(Schema schema) {
  return {.schema = std::move(schema), .most_bytes = kSmallJsonBytes, .has_policy = true};
}

}  // namespace

std::vector<Route> team_routes() {
  return {
      {.method = "GET",
       .path = "/v1/whoami",
       .role = kReadOnly,
       .handler = get_caller,
       .operation_id = "whoAmI",
       .summary = "Describe the key that asks",
       .reply = object({{"key", api_key()}, {"operator", boolean()}}).named("Caller")},
      {.method = "GET",
       .path = "/v1/tenants",
       .role = kOperator,
       .handler = list_tenants,
       .operation_id = "listTenants",
       .summary = "List tenants by name",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(tenant())},
      {.method = "POST",
       .path = "/v1/tenants",
       .role = kOperator,
       .handler = create_tenant,
       .operation_id = "createTenant",
       .summary = "Create a tenant",
       .body = small(object({{"name", tenant_name()}, maybe("quotas", quotas())})
                         .closed()
                         .named("CreateTenantRequest")),
       .status = 201,
       .reply = tenant()},
      {.method = "GET",
       .path = "/v1/tenants/{tenant}",
       .role = kReadOnly,
       .handler = get_tenant,
       .operation_id = "getTenant",
       .summary = "Get a tenant's quotas, and its use of them",
       .reply = tenant()},
      {.method = "PATCH",
       .path = "/v1/tenants/{tenant}/quotas",
       .role = kOperator,
       .handler = change_quotas,
       .operation_id = "changeQuotas",
       .summary = "Set or lift the quotas that are named",
       .body = small(quotas()),
       .reply = tenant()},
      {.method = "GET",
       .path = "/v1/tenants/{tenant}/keys",
       .role = kAdmin,
       .handler = list_keys,
       .operation_id = "listKeys",
       .summary = "List a tenant's keys, newest first",
       .parameters = {limit(), cursor()},
       .reply = schemas::page_of(api_key())},
      {.method = "POST",
       .path = "/v1/tenants/{tenant}/keys",
       .role = kAdmin,
       .handler = create_key,
       .operation_id = "createKey",
       .summary = "Create a key, which cannot outlive the one that asks",
       .body = small(object({{"name", string(1, kMostKeyNameBytes)},
                             {"role", role()},
                             maybe("expires_in", schemas::duration())})
                         .closed()
                         .named("CreateKeyRequest")),
       .status = 201,
       .reply = new_key()},
      {.method = "DELETE",
       .path = "/v1/tenants/{tenant}/keys/{key_id}",
       .role = kAdmin,
       .handler = revoke_key,
       .operation_id = "revokeKey",
       .summary = "Revoke a key, with its tokens and its open streams",
       .reply = api_key()},
      {.method = "GET",
       .path = "/v1/tenants/{tenant}/audit-log",
       .role = kAdmin,
       .handler = read_audit_log,
       .operation_id = "readAuditLog",
       .summary = "List who did what, newest first",
       .parameters = {limit(), cursor(), {"key_id", schemas::key_id()}},
       .reply = schemas::page_of(audit_entry())},
  };
}

}  // namespace airlock::api::native
