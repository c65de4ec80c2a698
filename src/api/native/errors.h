// Errors as the API spells them: a status, a code and one of two envelopes.
#pragma once

#include "api/json.h"
#include "api/replies.h"
#include "api/schema.h"
#include "http/events.h"
#include "http/message.h"

namespace airlock::api::native {

// SPACE serves /v1/sessions/ from a data plane, which has an envelope and codes of its own.
enum class Plane { kManagement, kData };

// Values of the detail `reason` that give an error a status of its own, as kWrongShape gives it 422.
inline constexpr std::string_view kWrongMethod = "wrong_method";         // 405
inline constexpr std::string_view kBodyStalled = "body_stalled";         // 408
inline constexpr std::string_view kWrongMediaType = "wrong_media_type";  // 415

// The key of a detail that makes any error not worth retrying: a retry could append the same bytes again.
inline constexpr std::string_view kMayHaveWritten = "may_have_written";

bool is_retryable(const Error& error);
Json details_json(const Error& error);

http::Response error_response(Plane plane, const Error& error, std::string_view request_id);

// The last event of a log that cannot be followed further.
http::Event error_event(const Error& error);

// For a request that the HTTP server refused before any route saw it.
http::Response refusal(int status, const Error& error);

}  // namespace airlock::api::native
