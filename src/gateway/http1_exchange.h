// One request of HTTP/1.1 and its reply: how their heads are read, and written again.
#pragma once

#include "gateway/http1_message.h"
#include "gateway/inspector.h"

namespace airlock::gateway {

struct Exchange {
  // Once `parser` has the head: fills in `head` and `is_last`.
  Allowed<> take_head();

  // `proxy` is the one that it is sent to, if any. Call this once.
  std::string format_request(const egress::Proxy* proxy);
  bool is_chunked() { return !parser.head().length; }

  http::Parser parser{http::Parser::Kind::kRequest, kLongestHead};
  RequestHead head;
  Ticket ticket;
  bool states_length = false;
  bool is_last = false;  // On this connection.
  bool reply_has_begun = false;
};

// The head of a reply as the guest gets it, and how the body follows.
struct Reply {
  enum class Kind { kInterim, kFinal, kUpgrade };

  // `parser` has the head that the origin sent.
  static Result<Reply> to(Exchange& exchange, http::Parser& parser);

  Kind kind = Kind::kFinal;
  std::string head;
  bool is_chunked = false;
  bool ends_by_closing = false;
  bool is_last = false;
};

// A reply of the gateway's own, after which it closes.
std::string format_last_reply(http::Response reply, bool without_body);

}  // namespace airlock::gateway
