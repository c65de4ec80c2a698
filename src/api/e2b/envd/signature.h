// Signed URLs, which let their holder read or write one path without the sandbox's token.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"
#include "http/message.h"

namespace airlock::api::e2b::envd {

class Signature {
 public:
  // From the method and the query of a request for /files. Any error is kUnauthenticated.
  static Result<Signature> parse(const http::Request& request);

  // Takes one hash of at most 4.5 KiB, and a time that says nothing of the token.
  bool is_made_with(std::string_view token) const;
  bool is_expired(Time now) const;

  // is_made_with, for a search.
  auto counting(int64_t& tries) const {
    return [this, &tries](std::string_view token) {
      ++tries;
      return is_made_with(token);
    };
  }

 private:
  std::string before_token_;
  std::string after_token_;
  std::string digest_;  // In hex.
  std::optional<int64_t> expiry_;
};

Failure invalid_signature();

// Whether the request is for a signed URL.
bool is_signed(const http::Request& request);

// A signed URL that names no sandbox is tried with each one's token, for anybody. Each try of a search that
// finds none counts as ten times what it can take, and searches are refused while they are too far in debt.
class SearchBudget {
 public:
  Result<> check(Time now) const;
  void charge(Time now, int64_t tries);

 private:
  Time paid_at_;
};

}  // namespace airlock::api::e2b::envd
