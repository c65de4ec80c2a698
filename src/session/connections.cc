#include "session/connections.h"

namespace airlock::session {

Result<Claim> ConnectionCount::add(SandboxId sandbox) {
  if (open_in_all_ >= limits_.in_all) {
    return fail(Code::kExhausted, "the server has {} {} open already", limits_.in_all, what_);
  }
  if (open_[sandbox] >= limits_.per_sandbox) {
    return fail(Code::kExhausted, "sandbox {} has {} {} open already", sandbox.text(), limits_.per_sandbox,
                what_);
  }
  ++open_in_all_;
  ++open_[sandbox];
  return Claim{nullptr, [this, sandbox](void*) {
                 --open_in_all_;
                 if (--open_[sandbox] == 0) open_.erase(sandbox);
               }};
}

Failure not_ready(const control::Supervisor& sandbox) {
  Failure failure = fail(Code::kUnavailable, "sandbox {} is not ready: its state is {}",
                         sandbox.ref().id.text(), name_of(sandbox.state()));
  failure.error().details = {{"reason", "sandbox_not_ready"}};
  return failure;
}

}  // namespace airlock::session
