#include "snapshot/s3/client.h"

#include <random>
#include <thread>

#include "base/crypto.h"
#include "base/log.h"

namespace airlock::snapshot::s3 {
namespace {

constexpr Duration kFirstPause = 50ms;
constexpr Duration kLongestPause = 2s;

Duration with_jitter(Duration pause) {
  std::random_device random;
  return Duration{std::uniform_int_distribution{pause.count() / 2, pause.count()}(random)};
}

bool is_write(const Request& request) { return request.method == "PUT" || request.method == "DELETE"; }

// A 404 that is not S3's own, or is about the bucket, must never pass for a missing blob.
bool is_about_the_object(const Request& request, long status, std::string_view code) {
  if (!request.query.empty()) return false;
  if (status == 404) return request.method == "HEAD" || (code == "NoSuchKey" && request.method != "PUT");
  return status == (is_write(request) ? 412 : request.method == "GET" ? 416 : 0);
}

// S3 may fail after it has sent 200, and then says so in the body. Only an object's bytes are beyond doubt.
bool is_late_error(const Request& request, const Reply& reply) {
  const bool is_download = request.method == "GET" && request.query.empty();
  return !is_download && !parse_error_code(reply.body).empty();
}

// The reply to a HEAD has no body, and so no code.
bool may_have_expired(const Request& request, long status, std::string_view code) {
  return code == "ExpiredToken" || code == "TokenRefreshRequired" ||
         (request.method == "HEAD" && status == 400);
}

// 409 is how two conditional writes of one key may meet.
bool may_pass(long status, std::string_view code) {
  return (status >= 500 && status != 501) || status == 408 || status == 409 || status == 429 ||
         code == "RequestTimeout" || code == "XAmzContentSHA256Mismatch";
}

}  // namespace

Client::Client(const CurlLibrary& curl, Settings settings, Duration patience)
    : settings_{std::move(settings)},
      patience_{patience},
      transport_{curl, settings_.ca_bundle, patience / 2},
      credentials_{settings_.identity, transport_} {}

void Client::go_into_service(std::function<Result<>()> may_write) {
  is_in_service_ = true;
  may_write_ = std::move(may_write);
}

Result<Reply> Client::send(Request request) {
  request.headers["host"] = settings_.origin.host;
  request.headers["x-amz-content-sha256"] = sha256(request.body);
  const bool is_guarded = may_write_ && is_write(request);

  // Right after one request has given up, such as those that clean up after it get a single attempt.
  const Steady::time_point began = Steady::now();
  const bool is_patient = !is_down_ || began >= impatient_until_.load();
  for (Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    const auto credentials = credentials_.get(std::chrono::system_clock::now());
    if (is_guarded) TRY(may_write_());
    auto reply = credentials ? attempt(request, *credentials) : Failure{credentials.error()};
    if (reply) {
      reply->is_repeat = reply->is_repeat || pause != kFirstPause;
      if (is_down_.exchange(false)) log::info("the bucket {} works again", settings_.url);
      return reply;
    }
    if (reply.error().code != Code::kUnavailable || !is_patient) return unusable(reply.error().message);
    const Duration wait = with_jitter(pause);
    if (Steady::now() + wait >= began + patience_) {
      impatient_until_ = Steady::now() + patience_ / 5;
      return unusable(reply.error().message);
    }
    std::this_thread::sleep_for(wait);
  }
}

Failure Client::unusable(std::string_view why) {
  std::string message = fmt::format("cannot use --bucket {}: {}", settings_.url, why);
  if (is_in_service_) {
    if (!is_down_.exchange(true)) log::error("the bucket {} is unavailable: {}", settings_.url, why);
    message = "the bucket is unavailable; the node's log says why";
  }
  return Failure{Error{.code = Code::kUnavailable,
                       .message = std::move(message),
                       .details = {{.key = "reason", .value = "bucket_unreachable"}}}};
}

Result<Reply> Client::attempt(Request request, const Credentials& credentials) {
  sign(request, credentials, settings_.region, std::chrono::system_clock::now());
  auto reply = transport_.exchange(settings_.origin, request);
  if (!reply) {
    return fail(reply.error().code, "{}: {}; check --s3-endpoint", settings_.origin.text(),
                reply.error().message);
  }
  const long status = reply->status;
  const bool claims_success = status >= 200 && status < 300;
  if (claims_success && !is_late_error(request, *reply)) return reply;
  const std::string code = parse_error_code(reply->body);
  if (is_about_the_object(request, status, code)) return reply;

  const bool is_worth_repeating =
      claims_success || may_pass(status, code) ||
      (may_have_expired(request, status, code) && credentials_.give_up(credentials));
  return fail(is_worth_repeating ? Code::kUnavailable : Code::kForbidden,
              "{} answers a {} with {}{}{}; check {}", settings_.origin.text(),
              request.query.empty() ? request.method : "listing", status, code.empty() ? "" : " ", code,
              advice(status, code));
}

std::string Client::advice(long status, std::string_view code) const {
  if (code == "NoSuchBucket") return "--bucket, which must exist";
  if (code == "RequestTimeTooSkewed") return "this machine's clock";
  if (status == 301 || status == 307 || code == "AuthorizationHeaderMalformed" ||
      code == "IllegalLocationConstraintException") {
    return "--s3-region";
  }
  if (status == 401 || status == 403 || code == "ExpiredToken" || code == "InvalidToken") {
    return fmt::format("{}, and what the bucket's policy allows", credentials_.variables());
  }
  return "--s3-endpoint";
}

}  // namespace airlock::snapshot::s3
