// A session is the right to one stream in a sandbox: a command, a terminal or a file watch; or to a port.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/id.h"
#include "base/units.h"
#include "model/api_key.h"
#include "model/command.h"
#include "model/ids.h"
#include "model/lifecycle.h"
#include "model/port.h"
#include "model/tenant.h"

namespace airlock {

enum class SessionKind { kProcess, kTerminal, kFileWatch, kPort };

constexpr Use use_of(SessionKind kind) {
  return kind == SessionKind::kProcess || kind == SessionKind::kTerminal ? Use::kCommand : Use::kAccess;
}

// Pending until the first attach. Closed once a reader has seen the exit; failed if it could not start.
enum class SessionState { kPending, kOpen, kClosed, kRevoked, kFailed };

// The spellings in the API and in stored data: "process", "terminal", "file_watch", "port"; "pending" and so
// on.
std::string_view name_of(SessionKind kind);
std::string_view name_of(SessionState state);
std::optional<SessionState> parse_session_state(std::string_view name);

// "proc_", "term_", "watch_" or "port_", and a UUID. The text is also the id of the session's process.
struct SessionId {
  static SessionId random(SessionKind kind) { return {kind, Uuid::random()}; }
  static Result<SessionId> parse(std::string_view text);

  std::string text() const;
  auto operator<=>(const SessionId&) const = default;

  SessionKind kind = SessionKind::kProcess;
  Uuid uuid;
};

using SessionSpec = std::variant<CommandSpec, WatchSpec, PortSpec>;

struct Session {
  SessionId id;
  TenantId tenant;
  SandboxId sandbox;
  SessionState state = SessionState::kPending;
  Time created_at;
  Time updated_at;
  Time expires_at;
  std::optional<PortSpec> target;  // Of a kPort.
  KeyId bearer;                    // Of one that was found by a token: the key that this was handed to.

  bool operator==(const Session&) const = default;
};

// A session with a new attach token. Only the token's hash is kept, so it can be shown only now.
struct SessionGrant {
  Session session;
  std::string token;
  Time token_expires_at;
};

// "dpt_" and 64 hex digits.
std::string make_attach_token();
bool is_attach_token(std::string_view text);

Failure no_such_session(SessionId id);

// kConflict, with the detail `reason` (session_ended): the session was revoked or has expired.
Failure session_ended(SessionId id);

}  // namespace airlock
