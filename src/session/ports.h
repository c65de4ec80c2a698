// The way to a sandbox's ports. A call wakes the sandbox, waits and fails as one of Agents does; and with
// port_not_open if nothing listens.
#pragma once

#include <memory>

#include "base/duplex.h"
#include "model/ingress.h"
#include "session/connections.h"

namespace airlock::session {

class Tether;

// Each also has a connection to the server, which takes 2,048. So clients without an API key cannot take them
// all, and strangers cannot take all that are left to the holders of tokens.
struct PortLimits {
  ConnectionLimits all{.per_sandbox = 768, .in_all = 1536};
  ConnectionLimits strangers{.per_sandbox = 512, .in_all = 1024};
};

// Why a client may reach a port.
struct Pass {
  // Fails with kForbidden once the port has been narrowed, and with session_ended once the session is
  // revoked.
  Result<> check() const;

  std::shared_ptr<control::Supervisor> sandbox;
  uint16_t port = 0;
  Visibility needs = Visibility::kPublic;  // Good while the port is at least this wide...
  std::shared_ptr<Tether> tether;          // ...and this session, if there is one, lasts.
};

// One connection to a port. While the visit lasts, its sandbox is in use.
class Visit {
 public:
  Visit(Pass pass, std::unique_ptr<Duplex> stream, Claim place, Claim hold);

  const Pass& pass() const { return pass_; }
  uint64_t generation() const { return generation_; }

  // Once. The stream must not outlive the visit, and is to be dropped when until_cut() ends.
  std::unique_ptr<Duplex> take_stream() { return std::move(stream_); }

  // Fails once the pass does, and with kUnavailable once the sandbox is to sleep, or to leave its VM.
  Result<> check() const;
  Task<Result<>> until_cut() const;

 private:
  Pass pass_;
  uint64_t generation_;
  std::unique_ptr<Duplex> stream_;
  Claim place_;
  Claim hold_;
};

// Must outlive its visits.
class Ports {
 public:
  Ports(Clock& clock, PortLimits limits)
      : clock_{clock},
        all_{"connections to ports", limits.all},
        strangers_{"connections to public ports", limits.strangers} {}

  // For a request to a port that the server answers itself, from the holder of a token.
  Result<Claim> count(SandboxId sandbox) { return all_.add(sandbox); }

  // The pass is checked before any wake, and again after it.
  Task<Result<Visit>> visit(Pass pass);

 private:
  Clock& clock_;
  ConnectionCount all_;
  ConnectionCount strangers_;
};

}  // namespace airlock::session
