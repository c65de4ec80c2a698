// Reads one HTTP/1.1 message from bytes, on Beast's parser.
#pragma once

#include <cstdint>
#include <memory>

#include "http/message.h"

namespace airlock::http {

// Each costs far more to hold than its few bytes on the wire.
inline constexpr size_t kMostHeaders = 100;

struct Head {
  std::string method;  // Of a request, as is the target.
  std::string target;
  int status = 0;  // Of a reply.
  Headers headers;
  bool http_1_1 = false;
  bool keep_alive = false;
  std::optional<uint64_t> length;  // Of the body, if it is known.
};

class Parser {
 public:
  enum class Kind { kRequest, kReply, kReplyToHead };

  struct Step {
    size_t used = 0;        // 0 asks for the same bytes again, with more after them.
    std::string_view body;  // Within the bytes that were fed.
  };

  // `head_limit` also bounds a chunk's size line, and the trailers, which are dropped.
  Parser(Kind kind, size_t head_limit);
  ~Parser();

  // Stops after the head, after each piece of the body, and at the end. A head past a limit is kTooLarge.
  // Other faults, ambiguous framing among them, are kInvalid in a request and kUnavailable in a reply.
  Result<Step> feed(std::string_view bytes);
  Result<> feed_end();

  bool has_head() const;
  Head& head();  // May be moved from.
  bool done() const;

  class Machine;

 private:
  Failure malformed(std::string_view problem) const;
  Result<> check_framing() const;

  Kind kind_;
  size_t head_limit_;
  size_t head_bytes_ = 0;
  std::unique_ptr<Machine> machine_;
};

std::string_view reason_phrase(int status);

}  // namespace airlock::http
