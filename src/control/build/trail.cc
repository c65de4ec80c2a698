#include "control/build/trail.h"

#include "base/crypto.h"

namespace airlock::control {

std::string digest_of(std::span<const std::string> parts) {
  std::string text;
  for (const std::string& part : parts) text += fmt::format("{}:{}", part.size(), part);
  return sha256(text);
}

DiskState DiskState::of_snapshot(SnapshotId content, std::shared_ptr<const void> hold) {
  return {.identity = content.text(), .snapshot = content, .hold = std::move(hold)};
}

Task<Result<Trail::Advance>> Trail::advance(std::vector<std::string> inputs, bool force, Work work) {
  inputs.push_back(state_.identity);
  const std::string key = digest_of(inputs);
  Mutex::Lock turn;
  Advance done;
  while (true) {
    turn = co_await means_.cache.take_turn(tenant_, key);
    if (!force) {
      CO_TRY(done.disk, co_await means_.cache.find(tenant_, key));
    }
    if (done.disk || room_.share()) break;
    turn.reset();  // A build that has room may be waiting for it.
    CO_TRY(co_await room_.take());
  }
  done.was_cached = done.disk != nullptr;
  if (done.was_cached) {
    rest();
  } else {
    CO_TRY(RunDefaults found, co_await work());
    CO_TRY(done.disk, co_await keep(key, std::move(found)));
  }
  state_ = DiskState::of_snapshot(done.disk->id, done.disk);
  co_return done;
}

// A capture gives a guest only seconds to sync, and a step may have written gigabytes.
Task<Result<StepCache::Pin>> Trail::keep(std::string key, RunDefaults found) {
  CO_TRY(Workbench* const vm, co_await builder());
  CO_TRY(agent::Client agent, co_await vm->connect());
  CO_TRY(co_await agent.sync());
  co_return co_await means_.cache.capture(tenant_, std::move(key), vm->life(), state_.snapshot,
                                          std::move(found));
}

Task<Result<Workbench*>> Trail::builder() {
  if (builder_) co_return builder_.get();
  Origin origin = FromTemplate{};
  if (state_.snapshot) origin = FromSnapshot{.id = *state_.snapshot, .disk_only = true};
  auto opened = co_await Workbench::open(means_.fleet, means_.chores, tenant_, room_, std::move(origin));
  if (!opened) co_return while_doing("start a builder", opened.error());
  builder_ = *std::move(opened);
  co_return builder_.get();
}

Task<Result<Tool*>> Trail::tool() {
  if (tool_) co_return &*tool_;
  CO_TRY(Workbench* const vm, co_await builder());
  CO_TRY(const Tool installed, co_await Tool::install(*vm, means_.tool));
  co_return &tool_.emplace(installed);
}

void Trail::rest() {
  tool_.reset();
  builder_.reset();
}

}  // namespace airlock::control
