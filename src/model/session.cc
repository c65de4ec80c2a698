#include "model/session.h"

#include "base/crypto.h"
#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::string_view kTokenPrefix = "dpt_";
constexpr std::array<std::string_view, 4> kKindNames{"process", "terminal", "file_watch", "port"};
constexpr std::array<std::string_view, 4> kIdPrefixes{"proc_", "term_", "watch_", "port_"};
constexpr std::array<std::string_view, 5> kStateNames{"pending", "open", "closed", "revoked", "failed"};

}  // namespace

std::string_view name_of(SessionKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }
std::string_view name_of(SessionState state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<SessionState> parse_session_state(std::string_view name) {
  return parse_enum<SessionState>(kStateNames, name);
}

Result<SessionId> SessionId::parse(std::string_view text) {
  const size_t length = text.find('_') + 1;  // 0 if there is none.
  const auto kind = parse_enum<SessionKind>(kIdPrefixes, text.substr(0, length));
  const auto uuid = Uuid::parse(text.substr(length));
  if (!kind || !uuid) return fail(Code::kInvalid, "must be proc_, term_, watch_ or port_ followed by a UUID");
  return SessionId{*kind, *uuid};
}

std::string SessionId::text() const {
  return std::string{kIdPrefixes.at(static_cast<size_t>(kind))} + uuid.text();
}

std::string make_attach_token() { return std::string{kTokenPrefix} + to_hex(random_bytes(32)); }

bool is_attach_token(std::string_view text) { return is_secret(text, kTokenPrefix); }

Failure no_such_session(SessionId id) { return fail(Code::kNotFound, "there is no session {}", id.text()); }

Failure session_ended(SessionId id) {
  Failure failure = fail(Code::kConflict, "session {} was revoked or has expired", id.text());
  failure.error().details = {{"reason", "session_ended"}};
  return failure;
}

}  // namespace airlock
