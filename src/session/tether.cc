#include "session/tether.h"

#include "model/link_broken.h"

namespace airlock::session {

void Tether::revoke() {
  revoked_ = true;
  changed_.notify_all();
}

Result<> Tether::check() const {
  if (revoked_) return session_ended(session_.id);
  return sandbox_->check_alive();
}

bool Tether::is_interruption(const Error& error, Epoch since) const {
  return error.code == Code::kUnavailable && (!is_current(since) || is_link_broken(error));
}

Task<Result<>> Tether::wait_until_usable() {
  co_await race(sandbox_->wait_until([this] { return sandbox_->is_usable() || !check(); }),
                wait_until_revoked());
  co_return check();
}

Task<> Tether::wait_until_revoked() {
  while (!revoked_) co_await changed_.wait();
}

// A VM's end breaks its connections a moment before its sandbox is marked as failed, which is the error worth
// giving.
Task<> Tether::wait_for_the_cause(Epoch since) {
  return race(sandbox_->wait_until([this, since] { return !is_current(since); }), clock_.sleep(1s));
}

}  // namespace airlock::session
