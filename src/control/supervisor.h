// Takes one sandbox through its life.
//
//   creating --> running --> stopping --> stopped        any state --> deleting --> gone
//       `-----------`-----------`-------> failed                           `------> failed
//
// One task, run(), makes every call that changes the sandbox on its node, so no two overlap. Only a delete
// changes the record from outside that task; each of the task's own changes yields to one.
#pragma once

#include <memory>
#include <optional>

#include "base/clock.h"
#include "control/admission.h"
#include "model/node.h"
#include "model/operation.h"
#include "model/sandbox.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Supervisor {
 public:
  // `sandbox` and its unfinished `operation` are as they stand in the store.
  Supervisor(store::Store& store, Node& node, Clock& clock, const Sandbox& sandbox,
             std::optional<OperationId> operation, Environment env, Admission::Shares shares);

  const TenantId& tenant() const { return tenant_; }
  SandboxRef ref() const { return launch_.sandbox; }
  SandboxState state() const { return state_; }
  bool gone() const { return gone_; }

  // What commands inherit. Empty once the sandbox can run none.
  const Environment& env() const { return env_; }

  Task<Result<std::unique_ptr<Stream>>> dial() { return node_.dial(ref()); }

  Task<> wait_while(SandboxState state);
  Task<> wait_for(OperationId operation);

  // Ends once the sandbox is gone, or is at rest after shut_down().
  Task<> run();

  // The store has just recorded that `operation` is deleting the sandbox.
  void notice_delete(OperationId operation);

  // Gives up a create, stops a running VM, and lets a delete finish.
  void shut_down();
  bool failed_to_stop() const { return failed_to_stop_; }

 private:
  Task<> launch();
  Task<> watch();
  Task<> stop();
  Task<> destroy();

  bool interrupted() const { return state_ == SandboxState::kDeleting || shutting_down_; }
  Task<> wait_until_interrupted();
  Task<> move(SandboxState from, SandboxState to, std::optional<SandboxFailure> failure = {});
  Task<> move_to_failed(SandboxState from, Error why);
  template <typename Job>
  Task<> record(Job job);
  void enter(SandboxState state, std::optional<OperationId> operation);

  store::Store& store_;
  Node& node_;
  Clock& clock_;
  TenantId tenant_;
  SandboxLaunch launch_;
  SandboxState state_;
  std::optional<OperationId> operation_;
  Environment env_;
  Admission::Shares shares_;
  bool gone_ = false;
  bool shutting_down_ = false;
  bool failed_to_stop_ = false;
  Notifier changed_;
};

}  // namespace airlock::control
