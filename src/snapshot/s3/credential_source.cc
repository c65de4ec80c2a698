#include "snapshot/s3/credential_source.h"

#include "base/defer.h"
#include "base/log.h"
#include "base/text.h"

namespace airlock::snapshot::s3 {
namespace {

constexpr size_t kMostTokenBytes = 64 * kKiB;
constexpr Duration kPauseAfterFailure = 30s;

}  // namespace

Result<Credentials> CredentialSource::get(Time now) {
  if (const auto* const fixed = std::get_if<Credentials>(&identity_)) return *fixed;

  std::unique_lock lock{mutex_};
  const bool is_usable = grant_ && now < grant_->expiry;
  if (is_usable && (is_asking_ || now < renew_at_)) return grant_->credentials;
  if (is_asking_) {
    answered_.wait(lock, [&] { return !is_asking_; });  // As long as one exchange may take.
  } else {
    is_asking_ = true;
    const Defer wake{[&] {
      if (!lock) lock.lock();
      is_asking_ = false;
      answered_.notify_all();
    }};
    lock.unlock();
    auto fresh = ask(std::get<WebIdentity>(identity_));
    lock.lock();
    renew_at_ = now + (fresh ? (fresh->expiry - now) / 2 : kPauseAfterFailure);
    if (fresh || !is_usable) {
      grant_ = std::move(fresh);
    } else {
      log::warning("renew the bucket's credentials, which still work: {}", fresh.error().message);
    }
  }
  if (!grant_) return Failure{grant_.error()};
  return grant_->credentials;
}

bool CredentialSource::give_up(const Credentials& credentials) {
  const std::scoped_lock lock{mutex_};
  if (grant_ && grant_->credentials.session_token == credentials.session_token) grant_->expiry = {};
  return std::holds_alternative<WebIdentity>(identity_);
}

std::string_view CredentialSource::variables() const {
  if (std::holds_alternative<WebIdentity>(identity_)) return "AWS_ROLE_ARN";
  return "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN";
}

Result<Grant> CredentialSource::ask(const WebIdentity& identity) const {
  const auto token = read_file(identity.token_file, kMostTokenBytes);
  if (!token) return fail(Code::kForbidden, "AWS_WEB_IDENTITY_TOKEN_FILE: {}", token.error().message);
  const std::string form = encode_fields({{"Action", "AssumeRoleWithWebIdentity"},
                                          {"RoleArn", identity.role},
                                          {"RoleSessionName", identity.session_name},
                                          {"Version", "2011-06-15"},
                                          {"WebIdentityToken", std::string{trim(*token)}}});
  const auto reply = transport_.exchange(
      identity.sts,
      {.method = "POST", .headers = {{"content-type", "application/x-www-form-urlencoded"}}, .body = form});
  const std::string sts = "STS at " + identity.sts.text();
  if (!reply) {
    return fail(reply.error().code, "{}: {}; check AWS_ENDPOINT_URL_STS", sts, reply.error().message);
  }
  if (reply->status == 200) {
    if (auto grant = parse_grant(reply->body)) return *std::move(grant);
    return fail(Code::kUnavailable, "{} gave no credentials; check AWS_ENDPOINT_URL_STS", sts);
  }
  const std::string code = parse_error_code(reply->body);
  const bool may_pass =
      reply->status >= 500 || reply->status == 429 || code == "IDPCommunicationError" || code == "Throttling";
  return fail(may_pass ? Code::kUnavailable : Code::kForbidden,
              "{} answers {} {}; check AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE", sts, reply->status,
              code);
}

}  // namespace airlock::snapshot::s3
