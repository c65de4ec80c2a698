#include "api/e2b/envd/connect.h"

#include <algorithm>

#include "api/e2b/envd/limits.h"
#include "api/e2b/wire.h"
#include "base/crypto.h"
#include "base/text.h"
#include "model/time_text.h"

namespace airlock::api::e2b::envd {
namespace {

enum class Flag : char { kMessage = 0, kCompressed = 1, kEnd = 2 };

std::string frame(Flag flag, std::string_view json) {
  std::string bytes(1, static_cast<char>(flag));
  bytes.reserve(kFrameHeadBytes + json.size());
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(json.size() >> shift);
  bytes += json;
  return bytes;
}

struct ConnectCode {
  std::string_view name;
  int status = 0;
};

// Clients take resource_exhausted for a rate limit, so it is not given for what a retry cannot mend.
ConnectCode connect_code(Code code) {
  switch (code) {
    case Code::kInvalid:
    case Code::kTooLarge:
    case Code::kKeyReused:
      return {"invalid_argument", 400};
    case Code::kUnsupported:
      return {"unimplemented", 501};
    case Code::kUnauthenticated:
      return {"unauthenticated", 401};
    case Code::kForbidden:
      return {"permission_denied", 403};
    case Code::kNotFound:
      return {"not_found", 404};
    case Code::kAlreadyExists:
      return {"already_exists", 409};
    case Code::kConflict:
    case Code::kNoSpace:
      return {"failed_precondition", 400};
    case Code::kExhausted:
    case Code::kNoCapacity:
      return {"resource_exhausted", 429};
    case Code::kUnavailable:
      return {"unavailable", 503};
    case Code::kTimeout:
      return {"deadline_exceeded", 504};
    case Code::kInternal:
      break;
  }
  return {"internal", 500};
}

Json error_json(const Error& error) {
  return Json::object({{"code", connect_code(error.code).name}, {"message", error.message}});
}

// Basic authentication with no password only names a user. Any other scheme is meant for someone else.
Result<std::string> parse_user(std::string_view authorization) {
  constexpr std::string_view kScheme = "Basic ";
  if (!http::equal_ignoring_case(authorization.substr(0, kScheme.size()), kScheme)) return "";
  const auto decoded = from_base64(trim(authorization.substr(kScheme.size())));
  if (!decoded || !decoded->contains(':')) {
    return invalid_field("Authorization", "must be Basic, and a user's name and a colon in base64");
  }
  return decoded->substr(0, decoded->find(':'));
}

// Zero is the same as no header.
template <typename Unit>
Result<std::optional<Duration>> parse_span(const http::Headers& headers, std::string_view name) {
  const auto count = parse_number<uint64_t>(headers.get(name).value_or("0"));
  if (!count) return invalid_field(name, "must be a whole number");
  if (*count == 0) return std::nullopt;
  return Unit{std::min<uint64_t>(*count, kLongestDuration / Unit{1})};
}

}  // namespace

Result<size_t> parse_frame_head(std::string_view head) {
  if (head.size() != kFrameHeadBytes) return fail(Code::kInvalid, "the request ends inside a frame");
  if (Flag{head[0]} == Flag::kCompressed) return fail(Code::kUnsupported, "a frame must not be compressed");
  if (Flag{head[0]} != Flag::kMessage) return fail(Code::kInvalid, "a request's frames must have no flags");
  size_t length = 0;
  for (const char byte : head.substr(1)) length = length << 8 | static_cast<unsigned char>(byte);
  if (length <= kMostMessageBytes) return length;
  return fail(Code::kTooLarge, "a message must be at most {} bytes", kMostMessageBytes);
}

std::string message_frame(const Json& message) { return frame(Flag::kMessage, message.text()); }

std::string end_frame(const Result<>& outcome) {
  return frame(Flag::kEnd, outcome ? "{}" : Json::object({{"error", error_json(outcome.error())}}).text());
}

http::Response unary_error(const Error& error) {
  return json_response(connect_code(error.code).status, error_json(error));
}

http::Response plain_error(const Error& error) {
  return error_response(error.code == Code::kNoSpace ? 507 : connect_code(error.code).status, error.message);
}

Result<CallOptions> CallOptions::parse(const http::Headers& headers) {
  for (const std::string_view name : {"Content-Encoding", "Connect-Content-Encoding"}) {
    if (headers.get(name).value_or("identity") != "identity") {
      return fail(Code::kUnsupported, "{} must be identity", name);
    }
  }
  CallOptions options;
  TRY(options.user, parse_user(headers.get("Authorization").value_or("")));
  TRY(options.timeout, parse_span<std::chrono::milliseconds>(headers, "Connect-Timeout-Ms"));
  TRY(const auto keepalive, parse_span<std::chrono::seconds>(headers, "Keepalive-Ping-Interval"));
  options.keepalive = keepalive.value_or(options.keepalive);
  return options;
}

}  // namespace airlock::api::e2b::envd
