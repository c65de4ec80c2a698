// A node that has no VMs and no bucket, and does everything at once.
#pragma once

#include <map>

#include "model/node.h"

namespace airlock::bench {

class SimulatedNode final : public Node {
 public:
  Task<Result<NodeInfo>> info() override { co_return NodeInfo{}; }
  Task<SandboxId> reserve(std::string, Resources) override { co_return SandboxId::random(); }

  Task<Result<>> create(SandboxLaunch launch) override {
    lives_[launch.sandbox] = std::make_shared<Held>(Life{launch.sandbox, true, launch.resources});
    return done();
  }

  Task<Result<>> stop(SandboxRef sandbox) override {
    end_vm(sandbox);
    return done();
  }

  Task<Result<>> destroy(SandboxRef sandbox) override {
    end_vm(sandbox);
    lives_.erase(sandbox);
    return done();
  }

  Task<Result<std::vector<Life>>> list() override {
    std::vector<Life> lives;
    lives.reserve(lives_.size());
    for (const auto& [ref, held] : lives_) lives.push_back(held->life);
    co_return lives;
  }

  Task<Error> wait_for_exit(SandboxRef sandbox) override {
    const auto found = lives_.find(sandbox);
    const auto held = found == lives_.end() ? nullptr : found->second;
    while (held && held->life.has_vm) co_await held->ended.wait();
    co_return Error{.message = "it was ended"};
  }

  Task<Result<>> wait_for_decisions(SandboxRef sandbox) override {
    co_return Failure{co_await wait_for_exit(sandbox)};
  }
  Task<std::vector<egress::Decision>> take_decisions(SandboxRef) override {
    co_return std::vector<egress::Decision>{};
  }
  Task<Result<SnapshotSize>> capture(CaptureRequest) override { co_return SnapshotSize{.has_memory = true}; }
  Task<Result<Duration>> cpu_time(SandboxRef) override { co_return Duration{}; }
  Task<Result<std::map<TenantId, uint64_t>>> stored_bytes() override {
    co_return std::map<TenantId, uint64_t>{};
  }
  Task<Result<std::vector<StoredSnapshot>>> list_snapshots() override {
    co_return std::vector<StoredSnapshot>{};
  }

  Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef) override { co_return no_guest(); }
  Task<Result<std::unique_ptr<Duplex>>> dial_port(SandboxRef, uint16_t) override { co_return no_guest(); }

  Task<Result<>> prepare(TenantId, std::string, Resources, ReleaseImage, Output) override { return done(); }
  Task<Result<>> set_grant(SandboxRef, egress::Grant) override { return done(); }
  Task<Result<>> pause(SandboxRef) override { return done(); }
  Task<Result<>> resume(SandboxRef) override { return done(); }
  Task<Result<>> verify_snapshot(StoredSnapshot) override { return done(); }
  Task<Result<>> check_room(StoredSnapshot, size_t) override { return done(); }
  Task<Result<>> remove_snapshot(StoredSnapshot) override { return done(); }

 private:
  struct Held {
    Life life;
    Notifier ended;
  };

  static Task<Result<>> done() { co_return Result<>{}; }
  static Failure no_guest() { return fail(Code::kUnsupported, "a simulated node has no guests"); }

  void end_vm(SandboxRef sandbox) {
    const auto found = lives_.find(sandbox);
    if (found == lives_.end()) return;
    found->second->life.has_vm = false;
    found->second->ended.notify_all();
  }

  std::map<SandboxRef, std::shared_ptr<Held>> lives_;
};

}  // namespace airlock::bench
