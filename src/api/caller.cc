#include "api/caller.h"

#include "api/ingress/screen.h"
#include "api/replies.h"
#include "base/log_fields.h"

namespace airlock::api {
namespace {

constexpr size_t kMostPathBytes = 256;
constexpr size_t kMostMethodBytes = 16;
constexpr size_t kMostErrorBytes = 1024;

// A key that was pasted in the wrong place must not end up in a log.
std::string fit_to_keep(std::string_view text, size_t most) {
  return std::string{ingress::holds_credential(text) ? "(holds a credential)" : text.substr(0, most)};
}

Failure too_weak(const ApiKey& key, Role needs) {
  const std::string wanted = needs == Role::kOperator
                                 ? "an operator's key, which is an admin's of the tenant default"
                                 : fmt::format("a key with the role {}", name_of(needs));
  return with_detail(fail(Code::kForbidden, "this needs {}; the key's role is {}", wanted, name_of(key.role)),
                     "required_role", name_of(needs));
}

AuditShelf shelf_for(const ApiKey& key, Role needs) {
  if (key.role == Role::kReadOnly) return AuditShelf::kOfReadOnlyKeys;
  if (key.role == Role::kMember) return AuditShelf::kOfMembers;
  return needs >= Role::kAdmin && key.rank() >= needs ? AuditShelf::kAdministrative : AuditShelf::kOfAdmins;
}

}  // namespace

bool Caller::is_worth_auditing(std::string_view method, Role needs) {
  return needs == Role::kMember || method != "GET";
}

Caller::Caller(control::Control& control, Clock& clock, const Options& options, http::Exchange& exchange)
    : control_{control},
      clock_{clock},
      options_{options},
      exchange_{exchange},
      arrived_at_{clock.now()},
      request_id_{request_id_for(exchange.request().headers)} {
  exchange_.on_reply([this](int status) { account(status); });
}

Caller::~Caller() {
  exchange_.on_reply(nullptr);
  account(std::nullopt);
}

Task<Result<>> Caller::show_key(std::string secret) {
  co_return co_await admit(co_await control_.authenticate(std::move(secret)));
}

Task<Result<>> Caller::show_token_of(KeyId key) {
  Result<ApiKey> found = control_.keys().find_valid(key);
  if (!found) found = while_doing("this token ended with its key", found.error());
  return admit(std::move(found));
}

Task<Result<>> Caller::admit(Result<ApiKey> shown) {
  CO_TRY(key_, std::move(shown));
  key_shown_.notify_all();
  control_.keys().note_use(key_->id);
  if (const Result<> counted = count_against_tenant(); !counted) {
    co_await clock_.sleep(control_.tenants().pace_refusal(key_->tenant));
    co_return counted;
  }
  const bool is_allowed = key_->rank() >= action_.needs;
  is_audited_ = action_.is_audited || !is_allowed;
  if (is_audited_) address_ = exchange_.client_address();
  if (is_audited_ && is_accounted_for_) audit();  // A WebSocket may show its token after the reply.
  co_return is_allowed ? Result<>{} : too_weak(*key_, action_.needs);
}

Result<> Caller::count_against_tenant() {
  control::Tenants& tenants = control_.tenants();
  if (!action_.is_for_guest) TRY(tenants.count_request(key().tenant));
  if (seat_) return {};
  TRY(seat_, tenants.take_seat(key().tenant));
  return {};
}

std::optional<TenantId> Caller::tenant_among_others() const {
  return control_.tenants().are_several() ? std::optional{key().tenant} : std::nullopt;
}

Task<Result<>> Caller::while_key_lasts(Task<Result<>> work) {
  return first_of(std::move(work), fail_when_key_ends());
}

Task<Result<>> Caller::fail_when_key_ends() {
  while (!key_) co_await key_shown_.wait();
  const Error why = co_await control_.keys().wait_for_end(key_->id);
  if (outlasts_key_) co_await Notifier{}.wait();  // Until the work has ended.
  co_return Failure{why};
}

void Caller::account(std::optional<int> status) {
  if (std::exchange(is_accounted_for_, true)) return;
  const Duration time = clock_.now() - arrived_at_;
  status_ = status;
  if (is_audited_) audit();
  // What a guest's service answers is no measure of ours, and it could make up any number of statuses.
  if (!action_.is_for_guest) {
    control_.metrics().observe_request(action_.name, key_ ? key_->tenant : TenantId{}, status.value_or(0),
                                       time);
  }
  const bool is_our_fault = status >= 500 && key_ && !action_.is_for_guest;
  if (options_.log_requests || is_our_fault) log_request(status.value_or(0), time);
}

void Caller::audit() const {
  AuditEntry entry{.tenant = key().tenant,
                   .time = arrived_at_,
                   .key = key().id,
                   .key_name = key().name,
                   .key_tenant = key().tenant,
                   .action = action_.name,
                   .method = exchange_.request().method.substr(0, kMostMethodBytes),
                   .path = path_to_keep(),
                   .target = target_,
                   .status = status_,
                   .address = address_,
                   .request_id = fit_to_keep(request_id_, request_id_.size()),
                   .shelf = shelf_for(key(), action_.needs)};
  control_.audit_log().record(entry);
  if (!other_tenant_ || *other_tenant_ == entry.tenant) return;
  entry.tenant = *other_tenant_;
  control_.audit_log().record(std::move(entry));
}

// The message of a 4xx may quote the request.
void Caller::log_request(int status, Duration time) const {
  log::write(status >= 500 && !action_.is_for_guest ? log::Level::kWarning : log::Level::kInfo, "request",
             {{"request_id", fit_to_keep(request_id_, request_id_.size())},
              {"action", action_.name},
              {"method", exchange_.request().method.substr(0, kMostMethodBytes)},
              {"path", path_to_keep()},
              {"status", status},
              {"duration_us", time / 1us},
              {"tenant", key_ ? key_->tenant.name : ""},
              {"key_id", key_ ? key_->id.text() : ""},
              {"target", target_.value_or("")},
              {"address", exchange_.client_address()},
              {"error", status >= 500 ? fit_to_keep(error_, kMostErrorBytes) : ""}});
}

std::string Caller::path_to_keep() const {
  return action_.is_for_guest ? "" : fit_to_keep(exchange_.request().path, kMostPathBytes);
}

}  // namespace airlock::api
