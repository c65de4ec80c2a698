// Tenants, their keys and quotas, and the audit log.
#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalJsonBytes = 512;

control::Tenants& tenants(Call& call) { return call.services.control.tenants(); }
control::Keys& keys(Call& call) { return call.services.control.keys(); }

Json tenant_json(const control::Tenant& tenant) {
  Json quotas = Json::object();
  for (const std::string_view name : kQuotaNames) {
    const auto limit = tenant.limits.find(parse_quota(name).value());
    quotas.add(name, limit == tenant.limits.end() ? Json{} : limit->second);
  }
  Json usage = Json::object();
  for (const auto& [quota, amount] : tenant.used) usage.add(name_of(quota), amount);
  return Json::object({{"name", tenant.id.name},
                       {"created_at", format_time(tenant.created_at)},
                       {"quotas", quotas},
                       {"usage", usage}});
}

Json key_json(const ApiKey& key, Time now) {
  const std::string_view unless_revoked = key.has_expired(now) ? "expired" : "active";
  return Json::object({{"id", key.id.text()},
                       {"tenant", key.tenant.name},
                       {"name", key.name},
                       {"role", name_of(key.role)},
                       {"state", key.revoked_at ? "revoked" : unless_revoked},
                       {"created_at", format_time(key.created_at)},
                       {"created_by", key.created_by ? key.created_by->text() : Json{}},
                       {"expires_at", optional_time(key.expires_at)},
                       {"revoked_at", optional_time(key.revoked_at)},
                       {"last_used_at", optional_time(key.last_used_at)}});
}

Json entry_json(const AuditEntry& entry) {
  return Json::object({{"seq", entry.seq},
                       {"time", format_time(entry.time)},
                       {"key_id", entry.key.text()},
                       {"key_name", entry.key_name},
                       {"key_tenant", entry.key_tenant.name},
                       {"action", entry.action},
                       {"method", entry.method},
                       {"path", entry.path},
                       {"target", entry.target},
                       {"status", entry.status},
                       {"address", entry.address},
                       {"request_id", entry.request_id}});
}

// Its schema has let no other name through.
QuotaChange read_quotas(JsonView quotas) {
  QuotaChange change;
  for (const auto& [name, limit] : quotas.members()) {
    if (const auto quota = parse_quota(name)) change[*quota] = limit.integer();
  }
  return change;
}

}  // namespace

Task<Result<>> get_caller(Call& call) {
  const ApiKey& key = call.caller.key();
  return call.reply(Json::object(
      {{"key", key_json(key, call.services.clock.now())}, {"operator", key.rank() == Role::kOperator}}));
}

Task<Result<>> list_tenants(Call& call) {
  CO_TRY(const auto page, co_await tenants(call).list(call.page()));
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, tenant_json);
}

Task<Result<>> create_tenant(Call& call) {
  CO_TRY(const control::Tenant tenant,
         co_await tenants(call).create({call.body()["name"].text()}, read_quotas(call.body()["quotas"])));
  call.caller.note_target(tenant.id.name);
  call.caller.note_other_tenant(tenant.id);
  co_return co_await call.reply(tenant_json(tenant));
}

Task<Result<>> get_tenant(Call& call) {
  CO_TRY(const control::Tenant tenant, co_await tenants(call).get(call.tenant));
  co_return co_await call.reply(tenant_json(tenant));
}

Task<Result<>> change_quotas(Call& call) {
  call.caller.note_target(call.tenant.name);
  CO_TRY(const control::Tenant tenant,
         co_await tenants(call).change_quotas(call.tenant, read_quotas(call.body())));
  co_return co_await call.reply(tenant_json(tenant));
}

Task<Result<>> list_keys(Call& call) {
  CO_TRY(const auto page, co_await keys(call).list(call.tenant, call.page()));
  co_return co_await reply_with_page(
      call, page, kTypicalJsonBytes,
      [now = call.services.clock.now()](const ApiKey& key) { return key_json(key, now); });
}

Task<Result<>> create_key(Call& call) {
  KeySpec spec{.name = call.body()["name"].text(), .role = parse_role(call.body()["role"].text()).value()};
  if (const auto lifetime = call.body()["expires_in"].string()) {
    CO_TRY(spec.lifetime, parse_duration("expires_in", *lifetime));
  }
  CO_TRY(const auto issued, co_await keys(call).create(call.tenant, std::move(spec), call.caller.key()));
  call.caller.note_target(issued.key.id.text());
  co_return co_await call.reply(key_json(issued.key, issued.key.created_at).add("secret", issued.secret));
}

Task<Result<>> revoke_key(Call& call) {
  CO_TRY(const KeyId id, read_id<KeyId>("key_id", call.match.parameter("key_id")));
  call.caller.note_target(id.text());
  if (id == call.caller.key().id) call.caller.outlast_key();
  CO_TRY(const ApiKey key, co_await keys(call).revoke(call.tenant, id));
  co_return co_await call.reply(key_json(key, call.services.clock.now()));
}

Task<Result<>> read_audit_log(Call& call) {
  std::optional<KeyId> key;
  if (const auto text = call.text("key_id")) {
    CO_TRY(key, read_id<KeyId>("key_id", *text));
  }
  CO_TRY(const auto page, co_await call.services.control.audit_log().read(call.tenant, key, call.page()));
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, entry_json);
}

}  // namespace airlock::api::native
