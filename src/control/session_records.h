// What is stored about sessions and their attach tokens. session::Sessions says what the calls mean.
//
// These records survive a killed server but perhaps not a power cut, so that a command costs no fsync. They
// go with their sandbox.
#pragma once

#include <optional>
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

// Counts those that are pending or open, and have not expired.
inline constexpr int64_t kMostSessionsPerSandbox = 10000;

// Past this many live tokens for one session, a new one retires the oldest.
inline constexpr int64_t kMostTokensPerSession = 16;

// What an attach has to do. With neither, it joins a process that was started before.
struct Opening {
  std::optional<SessionSpec> to_start;
  std::optional<Error> failed_start;
};

class SessionRecords {
 public:
  SessionRecords(store::Store& store, Clock& clock) : store_{store}, clock_{clock} {}

  Task<Result<SessionGrant>> create(TenantId tenant, SandboxId sandbox, SessionKind kind, SessionSpec spec,
                                    std::optional<Idempotency> idempotency);
  Task<Result<SessionGrant>> renew(TenantId tenant, SandboxId sandbox, SessionId id);
  Task<Result<Session>> get(TenantId tenant, SandboxId sandbox, SessionId id);
  Task<Result<Page<Session>>> list(TenantId tenant, SandboxId sandbox, PageRequest page);
  Task<Result<Session>> revoke(TenantId tenant, SandboxId sandbox, SessionId id);
  Task<Result<Session>> authenticate(SessionId id, std::string token);

  // Marks the session open. A command's spec is handed out once and erased, which is what keeps it from
  // being started twice. A watch's is handed out every time.
  Task<Result<Opening>> open(Session session, bool interactive);

  // The session is closed, or has failed to start; unless it was revoked first.
  Task<Result<>> end(Session session, std::optional<Error> failed_start);

 private:
  store::Store& store_;
  Clock& clock_;
};

}  // namespace airlock::control
