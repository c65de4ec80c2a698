// What is stored about sessions and their attach tokens. session::Sessions says what the calls mean.
//
// These records survive a killed server but perhaps not a power cut, so that a command costs no fsync. They
// go with their sandbox.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/clock.h"
#include "model/idempotency.h"
#include "model/page.h"
#include "model/session.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

inline constexpr Duration kSessionLifetime = 24h;
inline constexpr Duration kTokenLifetime = 5min;

// For one sandbox. A pending session holds its whole command. Past the limit, a new one takes the place of
// the oldest if that has gone unchanged for a token's lifetime, and is otherwise refused.
inline constexpr int64_t kMostPendingSessions = 256;

// For one sandbox. A session stays open if no reader sees its exit, so this is well above what can be
// running.
inline constexpr int64_t kMostOpenSessions = 4096;

// Whether a create was refused for kMostOpenSessions, which SessionRecords::erase_idle can mend.
bool is_too_many_open(const Error& error);

// Past this many live tokens for one session, a new one retires the oldest.
inline constexpr int64_t kMostTokensPerSession = 16;

// What an attach has to do. With neither, it joins a process that was started before.
struct Opening {
  std::optional<SessionSpec> to_start;
  bool tried_before = false;  // So the process may exist already.
  std::optional<Error> failed_start;
};

class SessionRecords {
 public:
  SessionRecords(store::Store& store, Clock& clock) : store_{store}, clock_{clock} {}

  // `reachable` is what the sandbox's state has to say. It does not stop a replay. A token ends with
  // the key that is its `bearer`.
  Task<Result<SessionGrant>> create(TenantId tenant, SandboxId sandbox, SessionKind kind, SessionSpec spec,
                                    std::optional<Idempotency> idempotency, Result<> reachable, KeyId bearer);
  Task<Result<SessionGrant>> renew(TenantId tenant, SandboxId sandbox, SessionId id, KeyId bearer);
  Task<Result<Session>> get(TenantId tenant, SandboxId sandbox, SessionId id);
  Task<Result<Page<Session>>> list(TenantId tenant, SandboxId sandbox, PageRequest page);
  Task<Result<Session>> revoke(TenantId tenant, SandboxId sandbox, SessionId id);
  Task<Result<Session>> authenticate(SessionId id, std::string token);

  // A port session is marked open. So is a watch, and its spec is handed out every time. A command stays
  // pending, and its spec is handed out, until started() or end().
  Task<Result<Opening>> open(Session session, bool interactive);

  // Marks a pending command open, and erases its spec.
  Task<Result<>> started(Session session);

  // Erases the oldest quarter of a sandbox's open sessions, passing over those in `busy`. Does nothing below
  // kMostOpenSessions.
  Task<Result<>> erase_idle(TenantId tenant, SandboxId sandbox, std::set<SessionId> busy);

  // The session is closed, or has failed to start; unless it was revoked first.
  Task<Result<>> end(Session session, std::optional<Error> failed_start);

 private:
  store::Store& store_;
  Clock& clock_;
};

}  // namespace airlock::control
