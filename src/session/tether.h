// What the attachments of one session share: whether they may go on.
#pragma once

#include <memory>
#include <optional>

#include "base/clock.h"
#include "control/supervisor.h"
#include "model/session.h"

namespace airlock::session {

// Which VM a connection leads to, and which history its processes have. A wake changes only the first.
struct Epoch {
  uint64_t generation = 0;
  uint64_t timeline = 0;
};

class Tether {
 public:
  Tether(Session session, std::shared_ptr<control::Supervisor> sandbox, Clock& clock)
      : session_{std::move(session)}, sandbox_{std::move(sandbox)}, clock_{clock} {}

  const Session& session() const { return session_; }
  control::Supervisor& sandbox() const { return *sandbox_; }
  Epoch epoch() const { return {sandbox_->ref().generation, sandbox_->timeline()}; }
  Use use() const { return use_of(session_.id.kind); }

  // Held through a start, so that a second attach finds the process that the first is starting.
  Task<Mutex::Lock> take_turn() { return turns_.lock(); }

  void revoke();
  Task<> wait_until_revoked();

  // Fails once the session is revoked, or the sandbox is losing its processes.
  Result<> check() const;

  // Whether a connection from `since` still leads to a VM that runs.
  bool is_current(Epoch since) const {
    return sandbox_->is_usable() && epoch().generation == since.generation;
  }

  // Whether such a connection broke because the sandbox went to sleep or changed its VM, or only on the way
  // to its node; and so can be replaced.
  bool is_interruption(const Error& error, Epoch since) const;

  // Until the sandbox is usable, or check() fails. Wakes nothing.
  Task<Result<>> wait_until_usable();

  // Awaits a call on a connection from `since`, unless check() fails before it or while it waits.
  template <typename T>
  Task<Result<T>> guard(Epoch since, Task<Result<T>> call) {
    CO_TRY(check());
    std::optional<Result<T>> outcome;
    co_await race(store_in(outcome, std::move(call)), wait_until_revoked());
    if (outcome && *outcome) co_return *std::move(outcome);
    if (outcome && outcome->error().code == Code::kUnavailable) co_await wait_for_the_cause(since);
    CO_TRY(check());
    co_return *std::move(outcome);
  }

 private:
  Task<> wait_for_the_cause(Epoch since);

  Session session_;
  std::shared_ptr<control::Supervisor> sandbox_;
  Clock& clock_;
  Mutex turns_;
  bool revoked_ = false;
  Notifier changed_;
};

}  // namespace airlock::session
