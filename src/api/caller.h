// Who a request is from, for as long as it lasts. Every API checks its credential through here, so that
// roles, the rate, revocation, the audit log, the metrics and the request log are the same in all of them.
#pragma once

#include <optional>
#include <string>

#include "api/options.h"
#include "control/control.h"
#include "http/exchange.h"

namespace airlock::api {

class Caller {
 public:
  // What the request is, once its route is known.
  struct Action {
    std::string name = "other";  // The program's own words.
    Role needs = Role::kMember;
    bool is_audited = false;
    bool is_for_guest = false;  // Its path and its status are a guest's affair, and the rate does not apply.
  };

  // Whether a request with an API key is audited: all but those that only read records.
  static bool is_worth_auditing(std::string_view method, Role needs);

  // Accounts for the request when its reply begins, or else when this is dropped.
  Caller(control::Control& control, Clock& clock, const Options& options, http::Exchange& exchange);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller();

  const std::string& request_id() const { return request_id_; }
  void begin(Action action) { action_ = std::move(action); }

  // In order: kUnauthenticated unless the key is valid, kExhausted past its tenant's rate or seats, and
  // kForbidden if its role is too weak. A token stands for the key that it was handed to.
  Task<Result<>> show_key(std::string secret);
  Task<Result<>> show_token_of(KeyId key);
  bool has_key() const { return key_.has_value(); }
  const ApiKey& key() const { return key_.value(); }

  // For a FairBudget.
  std::optional<TenantId> tenant_among_others() const;

  // Cancels `work`, with kUnauthenticated, once the key is revoked or expires. It may be shown meanwhile.
  Task<Result<>> while_key_lasts(Task<Result<>> work);

  // For a key that revokes itself, and is still to hear that it has.
  void outlast_key() { outlasts_key_ = true; }

  void note_target(std::string id) { target_ = std::move(id); }
  void note_other_tenant(TenantId tenant) { other_tenant_ = std::move(tenant); }  // Its log is told too.
  void note_error(const Error& error) { error_ = error.message; }

 private:
  Task<Result<>> admit(Result<ApiKey> shown);
  Result<> count_against_tenant();
  Task<Result<>> fail_when_key_ends();
  void account(std::optional<int> status);
  void audit() const;
  void log_request(int status, Duration time) const;
  std::string path_to_keep() const;

  control::Control& control_;
  Clock& clock_;
  const Options& options_;
  http::Exchange& exchange_;
  Time arrived_at_;
  std::string request_id_;
  Action action_;
  std::optional<ApiKey> key_;
  Notifier key_shown_;
  control::Tenants::Claim seat_;
  std::optional<std::string> target_;
  std::optional<TenantId> other_tenant_;
  std::string error_;
  std::string address_;  // Only of one that is audited: it is not known once the client has left.
  bool is_audited_ = false;
  bool outlasts_key_ = false;
  bool is_accounted_for_ = false;
  std::optional<int> status_;
};

}  // namespace airlock::api
