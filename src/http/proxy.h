// Passes one request on to another server, and its reply back.
#pragma once

#include <functional>

#include "base/clock.h"
#include "base/duplex.h"
#include "http/exchange.h"
#include "http/pool.h"

namespace airlock::http {

// For the reply to begin, and then for a reply or a tunnel in which nothing moves.
inline constexpr Duration kProxySilenceLimit = 1h;

// For the origin to take more of a request's body.
inline constexpr Duration kProxyUploadStall = 120s;

inline constexpr size_t kProxyHeadLimit = 64 * kKiB;
inline constexpr int kMostInterimReplies = 16;

// Each edit is given the headers without those of one hop. Neither can change how a message is framed.
struct Forwarding {
  std::string target;
  std::function<void(Headers&)> edit_request;
  std::function<void(Headers&)> edit_reply;
};

// Both messages are parsed and written anew, a piece at a time and at the same time, so nothing that the
// origin sends can pass for the reply to another request. `origin` need not be trusted, and carries this one
// request. Interim replies and trailers are dropped. After an upgrade, bytes pass unread; so one to a
// protocol that would carry further requests is not offered.
//
// An error of the client's making is kInvalid, and one of the origin's kUnavailable or kTimeout. If the reply
// has begun, pass the error on, which leaves it visibly broken.
Task<Result<>> forward(Exchange& exchange, Clock& clock, std::unique_ptr<Duplex> origin,
                       Forwarding forwarding);

// Likewise, to a server that is trusted. `line` goes back to `pool` if it can carry another request.
Task<Result<>> forward(Exchange& exchange, Pool& pool, Pool::Line line, Forwarding forwarding);

}  // namespace airlock::http
