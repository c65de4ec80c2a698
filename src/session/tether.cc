#include "session/tether.h"

namespace airlock::session {

void Tether::revoke() {
  revoked_ = true;
  changed_.notify_all();
}

Result<> Tether::check() const {
  if (revoked_) return session_ended(session_.id);
  if (sandbox_->state() != SandboxState::kRunning) return not_running(session_.sandbox, sandbox_->state());
  return {};
}

Task<> Tether::wait_until_revoked() {
  while (!revoked_) co_await changed_.wait();
}

// A VM's end breaks its connections a moment before its sandbox is marked as failed, which is the error worth
// giving.
Task<> Tether::wait_for_the_cause() {
  return race(sandbox_->wait_while(SandboxState::kRunning), clock_.sleep(1s));
}

}  // namespace airlock::session
