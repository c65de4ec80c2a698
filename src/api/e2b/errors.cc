#include "api/e2b/errors.h"

#include "api/e2b/wire.h"
#include "model/quota.h"

namespace airlock::api::e2b {
namespace {

struct Spelling {
  int status = 0;
  std::string_view code = {};
};

// Clients repeat a request after 429, 503 and 504, a create included.
Spelling spell_error(const Error& error) {
  const std::string_view reason = detail_of(error, "reason");
  if (reason == kWrongMethod) return {405};
  if (reason == kOutcomeGone) return {422, "idempotency_outcome_unknown"};
  if (reason == kOperationFailed) return {500};
  switch (error.code) {
    case Code::kInvalid:
      return {400};
    case Code::kUnsupported:
      return {400, "not_supported"};
    case Code::kTooLarge:
      return {413};
    case Code::kUnauthenticated:
      return {401};
    case Code::kForbidden:
      return {403};
    case Code::kNotFound:
      return {404};
    case Code::kAlreadyExists:
    case Code::kConflict:
      return {409};
    case Code::kKeyReused:
      return {409, "idempotency_request_mismatch"};
    case Code::kNoSpace:
      return {507};
    case Code::kExhausted:
      return {429, is_quota_exceeded(error) ? "quota_exceeded" : ""};
    case Code::kNoCapacity:
      return {503, "sandbox_capacity_unavailable"};
    case Code::kUnavailable:
      return {503};
    case Code::kTimeout:
      return {504};
    case Code::kInternal:
      return {500};
  }
  std::unreachable();
}

}  // namespace

Json json_for(const Error& error) {
  const auto [status, code] = spell_error(error);
  Json json = error_json(status, public_message(error));
  if (!code.empty()) json.add("error_code", code);
  return json;
}

http::Response response_for(const Error& error) {
  http::Response response = json_response(spell_error(error).status, json_for(error));
  if ((response.status == 429 || response.status == 503) && !is_quota_exceeded(error))
    response.headers.add("Retry-After", "2");
  return response;
}

Failure not_supported(std::string_view what) {
  return fail(Code::kUnsupported, "{} is not supported by this version of Airlock", what);
}

}  // namespace airlock::api::e2b
