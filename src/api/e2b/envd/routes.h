// The routes of envd that need a credential.
#pragma once

#include <span>
#include <string_view>

#include "api/e2b/envd/handlers.h"

namespace airlock::api::e2b::envd {

struct Route {
  // The last three are calls of the Connect protocol. The handler of kRequestStream reads the frames itself.
  enum class Kind { kPlain, kUnary, kReplyStream, kRequestStream };

  bool is_stream() const { return kind == Kind::kReplyStream || kind == Kind::kRequestStream; }

  // All but what a client sends with every keystroke or poll.
  bool is_audited() const;

  std::string_view method;
  std::string_view path;
  Kind kind = Kind::kPlain;
  Handler* handler = nullptr;
  Use use = Use::kAccess;
  bool keeps_own_deadline = false;  // Otherwise Connect-Timeout-Ms cancels the handler.
};

std::span<const Route> routes();

// Null if there is none; explain_miss then gives the reply.
const Route* find_route(std::string_view method, std::string_view path);
http::Response explain_miss(std::string_view path);

}  // namespace airlock::api::e2b::envd
