// What the ways into a sandbox share: a count of their connections, and the wait for it to run.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "control/supervisor.h"

namespace airlock::session {

inline constexpr Duration kReadyLimit = 150s;

// Gives something back when it is dropped.
using Claim = std::shared_ptr<void>;

// Connections that may be open at once; one more is kExhausted.
struct ConnectionLimits {
  size_t per_sandbox = 0;
  size_t in_all = 0;
};

// Must outlive its claims.
class ConnectionCount {
 public:
  // `what` names them in an error.
  ConnectionCount(std::string_view what, ConnectionLimits limits) : what_{what}, limits_{limits} {}

  Result<Claim> add(SandboxId sandbox);

 private:
  std::string_view what_;
  ConnectionLimits limits_;
  std::map<SandboxId, size_t> open_;
  size_t open_in_all_ = 0;
};

// kUnavailable, with the detail `reason` (sandbox_not_ready).
Failure not_ready(const control::Supervisor& sandbox);

// What `dial` gives, of the VM that the sandbox has when this returns. It is called with a hold on the
// running sandbox, and again if a change of VM overtakes it: so it must send nothing that cannot be sent
// twice.
template <typename T, typename Dial>
Task<Result<T>> dial_when_ready(control::Supervisor& sandbox, Clock& clock, Use use, Dial dial) {
  const Time deadline = clock.now() + kReadyLimit;
  while (clock.now() < deadline) {
    std::optional<Result<Claim>> hold;
    auto wanting = store_in(hold, sandbox.use(use));
    co_await (sandbox.is_usable() ? std::move(wanting)
                                  : race(std::move(wanting), clock.sleep(deadline - clock.now())));
    if (!hold) break;
    if (!*hold) co_return Failure{hold->error()};
    const SandboxRef life = sandbox.ref();
    Result<T> connection = co_await dial(**hold);
    if (sandbox.is_usable() && sandbox.ref() == life) co_return connection;
  }
  co_return not_ready(sandbox);
}

}  // namespace airlock::session
