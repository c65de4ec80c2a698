#include "api/native/call.h"

#include <algorithm>

#include "api/native/errors.h"
#include "base/text.h"

namespace airlock::api::native {

void Call::forget_body() {
  document = {};
  body_share.reset();
}

Task<Result<Budget::Share>> Call::wait_for_share(FairBudget& budget, size_t amount) {
  auto share = co_await with_deadline(services.clock, kShareWait, "wait",
                                      budget.take(caller.tenant_among_others(), sandbox, amount));
  if (!share) co_return fail(Code::kExhausted, "too many large requests are under way");
  co_return share;
}

std::optional<std::string> Call::text(std::string_view name) const {
  return std::optional<std::string>{exchange.request().parameter(name)};
}

std::optional<int64_t> Call::integer(std::string_view name) const {
  return parse_number<int64_t>(exchange.request().parameter(name).value_or(""));
}

PageRequest Call::page() const {
  return {.limit = static_cast<uint64_t>(integer("limit").value_or(0)), .cursor = text("cursor")};
}

bool Call::wants_events() const {
  return std::ranges::any_of(headers().list("Accept"),
                             [](std::string_view entry) { return is_media_type(entry, kEventStream); });
}

std::optional<uint64_t> Call::last_event_id() const {
  return parse_number<uint64_t>(headers().get(kLastEventId).value_or(""));
}

// A client that goes on with a cursor or an event's id may still send the `after` that it began with.
uint64_t Call::log_position() const {
  return std::max<uint64_t>(std::max(integer("after"), integer("cursor")).value_or(0),
                            last_event_id().value_or(0));
}

Result<SessionId> Call::session_id() const {
  return read_id<SessionId>("session_id", match.parameter("session_id"));
}

Result<OperationId> Call::operation_id() const {
  return read_id<OperationId>("operation_id", match.parameter("operation_id"));
}

Task<Result<>> Call::show_attach_token(std::string token) {
  CO_TRY(const SessionId id, session_id());
  CO_TRY(Session found, co_await services.sessions.authenticate(id, std::move(token)));
  caller.note_target(found.sandbox.text());
  CO_TRY(co_await caller.show_token_of(found.bearer));
  session = std::move(found);
  co_return Result<>{};
}

Task<Result<>> Call::reply(Json json) {
  forget_body();
  return exchange.reply(json_response(route.status, std::move(json)));
}

bool is_media_type(std::string_view value, std::string_view type) {
  return http::equal_ignoring_case(trim(value.substr(0, value.find(';'))), type);
}

std::string_view token_among_protocols(const http::Headers& headers) {
  for (const std::string_view entry : headers.list("Sec-WebSocket-Protocol")) {
    if (entry.starts_with("dpt_")) return entry;
  }
  return {};
}

http::Headers opaque_headers() {
  return {{"Content-Type", std::string{kOctetStream}},
          {"Content-Security-Policy", "sandbox"},
          {"Cache-Control", "no-store"}};
}

Failure broken_body(Error error) {
  const bool stalled = error.code == Code::kTimeout;
  error.code = Code::kInvalid;
  Failure failure{std::move(error)};
  return stalled ? with_detail(std::move(failure), "reason", kBodyStalled) : failure;
}

}  // namespace airlock::api::native
