// The way to a sandbox's agent, and the calls on its processes.
//
// Each call finds the tenant's sandbox (or kNotFound) and needs it running. It wakes one that its policy lets
// it wake, and waits for one that is on its way; any other is kConflict (see not_running). After kReadyLimit
// it gives kUnavailable with the detail `reason` (sandbox_not_ready).
//
// For as long as a connection is open, its sandbox is in use.
#pragma once

#include <memory>
#include <string>

#include "agent/client.h"
#include "control/sandboxes.h"
#include "session/connections.h"

namespace airlock::session {

// A call or a stream takes one connection, and a stream with input up to three.
inline constexpr ConnectionLimits kAgentLimits{.per_sandbox = 512, .in_all = 8192};

// Must outlive the clients that it gives, and their streams.
class Agents {
 public:
  Agents(control::Sandboxes& sandboxes, Clock& clock, ConnectionLimits limits)
      : sandboxes_{sandboxes}, clock_{clock}, count_{"streams and calls", limits} {}

  // A new connection, to the VM that the sandbox has when this returns.
  Task<Result<agent::Client>> connect(TenantId tenant, SandboxId sandbox, Use use = Use::kAccess);

  // For a stream that a suspend has cut off, and that must not undo the next one: neither wakes nor waits.
  Task<Result<agent::Client>> reconnect(control::Supervisor& sandbox, Use use);

  // Those that are running, in the order of their ids. No process comes with its environment.
  Task<Result<Page<agent::ProcessInfo>>> list_processes(TenantId tenant, SandboxId sandbox, PageRequest page);
  Task<Result<agent::ProcessInfo>> get_process(TenantId tenant, SandboxId sandbox, std::string process);

  // SIGKILL takes the process's descendants too; any other signal goes to the process alone.
  Task<Result<>> signal(TenantId tenant, SandboxId sandbox, std::string process, int64_t number);
  Task<Result<>> kill(TenantId tenant, SandboxId sandbox, std::string process);

 private:
  Task<Result<agent::Client>> dial(control::Supervisor& sandbox, Claim place, Claim hold);

  control::Sandboxes& sandboxes_;
  Clock& clock_;
  ConnectionCount count_;
};

}  // namespace airlock::session
