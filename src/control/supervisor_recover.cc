// Reconciling a sandbox's record with the lives that an earlier server left.
#include <algorithm>

#include "base/log.h"
#include "control/supervisor.h"

namespace airlock::control {
namespace {

using enum OperationKind;
using enum SandboxState;

bool makes_a_life(OperationKind kind) {
  return kind == kWake || kind == kRestore || kind == kStart || kind == kRollback;
}

}  // namespace

// A life is ours to destroy only if the record shows that it was replaced, or that an operation was making
// it. Any other may be the real one, and the database an old copy.
Task<> Supervisor::recover(std::vector<Life> lives) {
  co_await network_->adopt(lives);
  const uint64_t current = sandbox_.generation;
  const auto found = std::ranges::find(lives, ref(), &Life::sandbox);
  const bool is_whole = sandbox_.in_snapshot || found != lives.end();
  const bool was_making = !queue_.empty() && makes_a_life(queue_.front().operation.kind);
  if (!queue_.empty()) queue_.front().tried_before = true;
  for (const Life& life : lives) {
    const uint64_t generation = life.sandbox.generation;
    const bool is_ours = is_whole && generation <= current + (was_making ? 1 : 0);
    (is_ours ? lives_ : unknown_lives_).insert(generation);
    if (!is_ours) {
      log::warning("keeping generation {} of {}, which the database does not know", generation,
                   ref().id.text());
    }
  }

  if (!sandbox_.in_snapshot) {
    Change change = co_await rejoin(is_whole ? std::optional{*found} : std::nullopt);
    if (change.state) {
      // A power cut may have taken the record of its last use.
      timers_.restart_idle_clocks(fleet_.clock.now());
      co_await commit(std::move(change));
    }
  }
  shares_ = fleet_.hold(tenant(), sandbox_.resources);
  co_await tidy();
}

Task<Supervisor::Change> Supervisor::rejoin(std::optional<Life> life) {
  const SandboxState state = sandbox_.state;
  const bool wants_vm = has_vm(state) || state == kCreating;
  if (!life && has_vm(state))
    co_return Change{.state = kFailed, .failure = {{.reason = "its disk is missing"}}};
  if (!life || (!life->has_vm && !wants_vm)) co_return Change{};
  if (!life->has_vm) {
    if (has_vm(state)) co_await network_->note_lost_vm();
    co_return Change{.state = kStopped};
  }

  Node& node = fleet_.node;
  const auto done = co_await (!wants_vm ? stop() : state == kPaused ? node.pause(ref()) : node.resume(ref()));
  if (done) co_return state == kCreating ? Change{.state = kRunning} : Change{};
  log::error("take over sandbox {}: {}", ref().id.text(), done.error().message);
  // It may be frozen, so the next use tries again.
  const bool should_run = wants_vm && state != kPaused;
  co_return should_run ? Change{.state = kPaused, .wakes_on_any_use = true} : Change{};
}

}  // namespace airlock::control
