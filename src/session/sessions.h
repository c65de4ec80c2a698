// Commands, terminals, file watches and ports. Every call checks its input, and treats another tenant's
// sandbox or session as a missing one.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "control/control.h"
#include "model/session.h"
#include "session/access.h"
#include "session/agents.h"
#include "session/attachment.h"
#include "session/meter.h"
#include "session/ports.h"
#include "session/replays.h"

namespace airlock::session {

class Tether;
struct Epoch;

struct AttachOptions {
  // The position of the last Output or Gap that the reader saw. A file watch has no replay: given any
  // position, it begins with a Gap.
  std::optional<uint64_t> resume_from;

  // Whether this reader can send input. One that cannot starts a process with its input at an end, and is
  // refused (kInvalid) a terminal session, and a command with a pty that has not started.
  bool interactive = false;
};

// Must outlive its attachments.
class Sessions {
 public:
  Sessions(const Executor& executor, control::Control& control, Clock& clock,
           ConnectionLimits limits = kAgentLimits, PortLimits port_limits = {});

  // Ends background work. Call it once no request is under way, and before Control::shut_down.
  Task<> shut_down();

  Access& access() { return access_; }
  Meter& meter() { return meter_; }
  Agents& agents() { return agents_; }
  Ports& ports() { return ports_; }
  Replays& replays() { return replays_; }

  // Starts nothing: the first attach does. Begins to wake a sandbox that sleeps, and fails as Agents does if
  // it may not. kFileWatch takes a WatchSpec, kPort a PortSpec, and the others a CommandSpec; a terminal's
  // defaults are /bin/sh (for an empty argv) and 80 by 24. A replay gives the same session with a new token,
  // or session_ended. kExhausted past control::kMostPendingSessions. Past control::kMostOpenSessions, the
  // oldest that have neither a running process nor a reader are erased. `bearer` is the key that asks.
  Task<Result<SessionGrant>> create(TenantId tenant, SandboxId sandbox, SessionKind kind, SessionSpec spec,
                                    std::optional<Idempotency> idempotency, KeyId bearer = {});

  // A new token, and 24 more hours for the session. Works for as long as the session can be found, which for
  // one that is open is as long as its sandbox runs or sleeps. A revoked one gives session_ended.
  Task<Result<SessionGrant>> renew(TenantId tenant, SandboxId sandbox, SessionId id, KeyId bearer = {});

  Task<Result<Session>> get(TenantId tenant, SandboxId sandbox, SessionId id);
  Task<Result<Page<Session>>> list(TenantId tenant, SandboxId sandbox, PageRequest page);  // Newest first.

  // Voids the session's tokens and ends its streams. Its process goes on. May be repeated.
  Task<Result<Session>> revoke(TenantId tenant, SandboxId sandbox, SessionId id);

  // kInvalid for a token of the wrong shape, kUnauthenticated for one that is unknown or expired, and
  // kForbidden for another session's. Whether its `bearer` is still valid is for the caller to check.
  Task<Result<Session>> authenticate(SessionId id, std::string token);

  // For a session from authenticate() or create(). Starts its process if no attach has yet, and never a
  // second one; a start that has begun goes on if the caller is cancelled. Any number of readers may attach.
  // A start that the guest had no room for, or did not answer, leaves the session pending for another attach.
  // Waits and fails as Agents does; kNotFound also once the guest no longer has the process. Each attach to a
  // port session for tcp is a new connection.
  Task<Result<std::unique_ptr<Attachment>>> attach(Session session, AttachOptions options);

  // For a session from authenticate(): the right to its port, open or not. kInvalid unless it is a port
  // session for `protocol`.
  Task<Result<Pass>> pass_for(Session session, PortProtocol protocol);

 private:
  using Attached = Result<std::unique_ptr<Attachment>>;

  Task<Result<>> erase_idle(TenantId tenant, SandboxId sandbox);
  Result<std::shared_ptr<Tether>> tether_for(const Session& session);
  Task<Attached> open(std::shared_ptr<Tether> tether, agent::Client client, Epoch since,
                      AttachOptions options, Mutex::Lock turn);
  Task<Attached> start(std::shared_ptr<Tether> tether, agent::Client client, Epoch since,
                       control::Opening opening, AttachOptions options);
  std::unique_ptr<Attachment> follow(std::shared_ptr<Tether> tether, Epoch since,
                                     agent::ProcessStream stream);

  control::Sandboxes& sandboxes_;
  control::SessionRecords& records_;
  Clock& clock_;
  Access access_;
  Meter meter_;
  Agents agents_;
  Ports ports_;
  std::map<SessionId, std::weak_ptr<Tether>> tethers_;
  TaskGroup background_;
  Replays replays_;
};

}  // namespace airlock::session
