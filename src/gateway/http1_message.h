// Reads HTTP/1.1 messages from one channel, and writes them anew to another. No byte of framing is passed on,
// so the two ends cannot disagree about where a message stops.
#pragma once

#include "gateway/channel.h"
#include "gateway/masker.h"
#include "http/parser.h"

namespace airlock::gateway {

inline constexpr size_t kLongestHead = 64 * kKiB;

// False if the input ends before the message has begun.
Task<Result<bool>> read_head(Channel& from, http::Parser& parser);

std::string format_head(std::string_view first_line, const http::Headers& headers);

// Passes each piece on as it comes, and flushes. Trailers are dropped. The fault of a malformed body is the
// parser's, and `to` has then not seen it end.
Task<Result<>> copy_body(Clock& clock, Channel& from, http::Parser& parser, Channel& to, bool chunked,
                         Masker& masker);

}  // namespace airlock::gateway
