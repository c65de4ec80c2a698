// A node without VMs, for the tests of what stands above one.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "base/defer.h"
#include "model/node.h"

namespace airlock::control {

// Holds up the tasks that pass it while it is shut.
class Gate {
 public:
  void shut() { open_ = false; }
  void open() {
    open_ = true;
    opened_.notify_all();
  }
  size_t waiting() const { return waiting_; }

  Task<> pass() {
    ++waiting_;
    const Defer leave{[this] { --waiting_; }};
    while (!open_) co_await opened_.wait();
  }

 private:
  bool open_ = true;
  size_t waiting_ = 0;
  Notifier opened_;
};

class FakeNode final : public Node {
 public:
  Task<Result<NodeInfo>> info() override { co_return machine; }

  Task<Result<>> create(SandboxLaunch launch) override {
    launches.push_back(launch);
    co_await create_gate.pass();
    if (create_error) co_return Failure{*create_error};
    running.insert(launch.sandbox.id);
    disks.insert(launch.sandbox.id);
    co_return Result<>{};
  }

  Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) override {
    if (!running.contains(sandbox.id) || !on_dial) co_return fail(Code::kUnavailable, "no agent answers");
    co_return on_dial(sandbox.id);
  }

  Task<Error> wait_for_exit(SandboxRef sandbox) override {
    while (running.contains(sandbox.id)) co_await ended_.wait();
    co_return exits_[sandbox.id];
  }

  Task<Result<>> stop(SandboxRef sandbox) override {
    co_await stop_gate.pass();
    if (stop_error) co_return Failure{*stop_error};
    end_vm(sandbox.id, {.message = "stopped"});
    co_return Result<>{};
  }

  Task<Result<>> destroy(SandboxRef sandbox) override {
    co_await destroy_gate.pass();
    if (destroy_error) co_return Failure{*destroy_error};
    end_vm(sandbox.id, {.message = "destroyed"});
    disks.erase(sandbox.id);
    co_return Result<>{};
  }

  Task<Result<std::vector<SandboxId>>> list() override {
    co_return std::vector<SandboxId>{disks.begin(), disks.end()};
  }

  void end_vm(SandboxId id, Error why) {
    if (running.erase(id) == 0) return;
    exits_[id] = std::move(why);
    ended_.notify_all();
    if (on_end) on_end(id);
  }

  NodeInfo machine{.id = "fake",
                   .vmm_version = "fake 1.0",
                   .memory_mib = 64 * 1024,
                   .disk_mib = 1024 * 1024,
                   .templates = {{.name = "base",
                                  .aliases = {"seed"},
                                  .digest = "sha256:" + std::string(64, 'a'),
                                  .resources = kDefaultResources}}};
  Gate create_gate, stop_gate, destroy_gate;
  std::optional<Error> create_error, stop_error, destroy_error;
  std::function<Result<std::unique_ptr<Stream>>(SandboxId)> on_dial;
  std::function<void(SandboxId)> on_end;

  std::vector<SandboxLaunch> launches;
  std::set<SandboxId> running;
  std::set<SandboxId> disks;

 private:
  std::map<SandboxId, Error> exits_;
  Notifier ended_;
};

}  // namespace airlock::control
