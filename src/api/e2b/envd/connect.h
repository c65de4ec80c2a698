// The Connect protocol with its JSON codec: frames, errors, and the headers that steer a call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "api/json.h"
#include "base/units.h"
#include "http/message.h"

namespace airlock::api::e2b::envd {

inline constexpr std::string_view kUnaryType = "application/json";
inline constexpr std::string_view kStreamType = "application/connect+json";

// A byte of flags, and the message's length in four.
inline constexpr size_t kFrameHeadBytes = 5;

// The length of the message behind the head of a client's frame. kTooLarge past kMostMessageBytes.
Result<size_t> parse_frame_head(std::string_view head);

std::string message_frame(const Json& message);
std::string end_frame(const Result<>& outcome);

// The replies to a unary call that failed, and to a request that is no call.
http::Response unary_error(const Error& error);
http::Response plain_error(const Error& error);

struct CallOptions {
  static Result<CallOptions> parse(const http::Headers& headers);

  std::string user;  // Empty for the default one.
  std::optional<Duration> timeout;
  Duration keepalive = 90s;
};

}  // namespace airlock::api::e2b::envd
