#include "api/native/errors.h"

#include <algorithm>

#include "model/port.h"
#include "model/quota.h"

namespace airlock::api::native {
namespace {

struct Spelling {
  int status = 0;
  std::string_view code;
  std::string_view data_plane_code = code;
};

int status_of_invalid(std::string_view reason) {
  if (reason == kWrongMethod) return 405;
  if (reason == kBodyStalled) return 408;
  if (reason == kWrongMediaType) return 415;
  return reason == kWrongShape ? 422 : 400;
}

Spelling spell(const Error& error) {
  const std::string_view reason = detail_of(error, "reason");
  switch (error.code) {
    case Code::kInvalid:
    case Code::kUnsupported:
      return {status_of_invalid(reason), "invalid_request"};
    case Code::kTooLarge:
      return {413, "invalid_request"};
    case Code::kUnauthenticated:
      return {401, "unauthorized"};
    case Code::kForbidden:
      return {403, "forbidden"};
    case Code::kNotFound:
      return {404, "not_found"};
    case Code::kAlreadyExists:
    case Code::kConflict:
      if (reason == "policy_not_simple" || reason == "secret_in_use") return {412, "failed_precondition"};
      return {409, "conflict"};
    case Code::kKeyReused:
      return {409, "idempotency_conflict", "conflict"};
    case Code::kNoSpace:
      return {412, "failed_precondition", "conflict"};
    case Code::kExhausted:
      return {429, is_quota_exceeded(error) ? "quota_exceeded" : "rate_limited", "rate_limited"};
    case Code::kNoCapacity:
      return {503, "capacity_unavailable", "service_unavailable"};
    case Code::kUnavailable:
    case Code::kTimeout:
      if (reason == kNoProperReply) return {error.code == Code::kTimeout ? 504 : 502, "bad_gateway"};
      return {503, "service_unavailable",
              reason == "sandbox_not_ready" ? "not_ready" : "service_unavailable"};
    case Code::kInternal:
      return {500, "internal"};
  }
  std::unreachable();
}

Json management_envelope(const Error& error, std::string_view request_id) {
  return Json::object({{"code", spell(error).code},
                       {"message", public_message(error)},
                       {"request_id", request_id},
                       {"retryable", is_retryable(error)},
                       {"details", details_json(error)}});
}

Json data_plane_envelope(const Error& error) {
  Json inner = Json::object({{"code", spell(error).data_plane_code},
                             {"message", public_message(error)},
                             {"retryable", is_retryable(error)}});
  if (!error.details.empty()) inner.add("details", details_json(error));
  return Json::object({{"error", inner}});
}

}  // namespace

// Not a 500: the work may have been committed before the fault.
bool is_retryable(const Error& error) {
  const int status = spell(error).status;
  return (status == 429 || status == 503) && !is_quota_exceeded(error) &&
         detail_of(error, kMayHaveWritten).empty();
}

Json details_json(const Error& error) {
  return Json::array_of(error.details, [](const Error::Detail& detail) {
    return Json::object({{"key", detail.key}, {"value", detail.value}});
  });
}

http::Response error_response(Plane plane, const Error& error, std::string_view request_id) {
  http::Response response =
      json_response(spell(error).status, plane == Plane::kData ? data_plane_envelope(error)
                                                               : management_envelope(error, request_id));
  if (is_retryable(error)) response.headers.add("Retry-After", response.status == 429 ? "1" : "2");
  if (response.status == 401) response.headers.add("WWW-Authenticate", "Bearer");
  return response;
}

http::Event error_event(const Error& error) {
  const Json problem = Json::object({{"message", public_message(error)}, {"retryable", is_retryable(error)}});
  return {.name = "error", .data = problem.text()};
}

http::Response refusal(int status, const Error& error) {
  Error told = error;
  told.code = status < 500 ? Code::kInvalid : status == 503 ? Code::kUnavailable : Code::kInternal;
  const std::string request_id = request_id_for({});
  http::Response response = error_response(Plane::kManagement, told, request_id);
  response.status = status;
  response.headers.add("x-request-id", request_id);
  return response;
}

}  // namespace airlock::api::native
