// What the attachments of one session share: whether they may go on.
#pragma once

#include <memory>
#include <optional>

#include "base/clock.h"
#include "control/supervisor.h"
#include "model/session.h"

namespace airlock::session {

class Tether {
 public:
  Tether(Session session, std::shared_ptr<control::Supervisor> sandbox, Clock& clock)
      : session_{std::move(session)}, sandbox_{std::move(sandbox)}, clock_{clock} {}

  const Session& session() const { return session_; }
  const control::Supervisor& sandbox() const { return *sandbox_; }

  // Held through a start, so that a second attach finds the process that the first is starting.
  Task<Mutex::Lock> take_turn() { return turns_.lock(); }

  void revoke();

  // Fails once the session is revoked or the sandbox is not running.
  Result<> check() const;

  // Awaits a call on the agent, unless check() fails before it or while it waits.
  template <typename T>
  Task<Result<T>> guard(Task<Result<T>> call) {
    CO_TRY(check());
    std::optional<Result<T>> outcome;
    co_await race(store_in(outcome, std::move(call)), wait_until_revoked());
    if (outcome && *outcome) co_return *std::move(outcome);
    if (outcome && outcome->error().code == Code::kUnavailable) co_await wait_for_the_cause();
    CO_TRY(check());
    co_return *std::move(outcome);
  }

 private:
  Task<> wait_until_revoked();
  Task<> wait_for_the_cause();

  Session session_;
  std::shared_ptr<control::Supervisor> sandbox_;
  Clock& clock_;
  Mutex turns_;
  bool revoked_ = false;
  Notifier changed_;
};

}  // namespace airlock::session
