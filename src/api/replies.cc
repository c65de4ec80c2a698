#include "api/replies.h"

#include <algorithm>

#include "base/id.h"
#include "base/log.h"

namespace airlock::api {

Failure with_detail(Failure failure, std::string_view key, std::string_view value) {
  failure.error().details.push_back({.key = std::string{key}, .value = std::string{value}});
  return failure;
}

std::string_view detail_of(const Error& error, std::string_view key) {
  const auto found = std::ranges::find(error.details, key, &Error::Detail::key);
  return found == error.details.end() ? std::string_view{} : found->value;
}

std::string public_message(const Error& error) {
  if (error.code != Code::kInternal) return error.message;
  const std::string reference = Uuid::random().hex().substr(0, 12);
  log::error("internal error {}: {}", reference, error.message);
  return fmt::format("internal error {}; the server's log says more", reference);
}

http::Response json_response(int status, Json body) {
  return {.status = status,
          .headers = {{"Content-Type", "application/json"}, {"Cache-Control", "no-store"}},
          .body = std::move(body).text()};
}

std::string request_id_for(const http::Headers& headers) {
  constexpr size_t kMostRequestIdBytes = 128;
  const std::string_view given = headers.get("x-request-id").value_or("");
  const bool visible = std::ranges::all_of(given, [](char c) { return c > ' ' && c <= '~'; });
  if (visible && !given.empty() && given.size() <= kMostRequestIdBytes) return std::string{given};
  return "req_" + Uuid::random().text();
}

}  // namespace airlock::api
