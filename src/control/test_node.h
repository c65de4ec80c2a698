// A node without VMs, for the tests of what stands above one.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/defer.h"
#include "base/test_support.h"
#include "model/node.h"
#include "model/port.h"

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

// Fails the test if it is used against the contract of Node.
class FakeNode : public Node {
 public:
  // Of a life or a snapshot. The numbers stand for the content, and a boot clears the memory.
  struct Guest {
    bool has_vm = true;
    bool paused = false;
    int disk = 0;
    int memory = 0;
  };

  struct Gateway {
    egress::Grant grant;
    std::vector<egress::Decision> decisions;
  };

  // All that outlives a server.
  struct Holdings {
    std::map<SandboxRef, Guest> lives;
    std::map<StoredSnapshot, Guest> snapshots;
    std::map<SandboxRef, Gateway> gateways;  // Of the lives that have a VM.
  };

  Task<Result<NodeInfo>> info() override { co_return machine; }

  Task<Result<>> prepare(TenantId, std::string, Resources, ReleaseImage, Output) override {
    co_return Result<>{};
  }

  Task<SandboxId> reserve(std::string, Resources) override {
    co_return std::exchange(pooled, SandboxId::random());
  }

  Task<Result<>> create(SandboxLaunch launch) override {
    launches.push_back(launch);
    return call<void>("create", launch.sandbox, &create_gate, [this, launch]() -> Result<> {
      TRY(const Guest guest, guest_from(launch));
      EXPECT_TRUE(held.lives.emplace(launch.sandbox, guest).second) << "a generation was used twice";
      held.gateways[launch.sandbox] = {.grant = launch.grant};
      return {};
    });
  }

  Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) override {
    co_await dial_gate.pass();
    if (!has_vm(sandbox) || !on_dial) co_return fail(Code::kUnavailable, "no agent answers");
    if (held.lives.at(sandbox).paused) co_return fail(Code::kConflict, "the VM is paused");
    co_return on_dial(sandbox.id);
  }

  Task<Result<std::unique_ptr<Duplex>>> dial_port(SandboxRef sandbox, uint16_t port) override {
    co_await dial_gate.pass();
    if (!has_vm(sandbox) || !on_dial_port) co_return port_not_open(port);
    co_return on_dial_port(port);
  }

  Task<Error> wait_for_exit(SandboxRef sandbox) override {
    while (has_vm(sandbox)) co_await ended_.wait();
    co_return exits_[sandbox];
  }

  Task<Result<>> set_grant(SandboxRef sandbox, egress::Grant grant) override {
    calls.emplace_back("set_grant");
    EXPECT_TRUE(granting_.insert(sandbox).second) << "two grants may overtake each other";
    const Defer done{[&] { granting_.erase(sandbox); }};
    co_await grant_gate.pass();
    if (!has_vm(sandbox)) co_return Result<>{};
    const bool fails = errors.contains("set_grant");
    held.gateways[sandbox].grant = fails ? egress::Grant{} : std::move(grant);
    if (fails) co_return Failure{errors.at("set_grant")};
    co_return Result<>{};
  }

  Task<std::vector<egress::Decision>> take_decisions(SandboxRef sandbox) override {
    calls.emplace_back("take_decisions");
    std::vector<egress::Decision> taken = std::exchange(last_decisions[sandbox], {});
    if (has_vm(sandbox)) taken.swap(held.gateways[sandbox].decisions);
    co_await take_gate.pass();
    co_return taken;
  }

  Task<Result<>> wait_for_decisions(SandboxRef sandbox) override {
    while (has_vm(sandbox) && held.gateways[sandbox].decisions.empty()) co_await decided_.wait();
    co_return has_vm(sandbox) ? Result<>{} : fail(Code::kNotFound, "no such VM");
  }

  Task<Result<Duration>> cpu_time(SandboxRef) override { co_return cpu; }

  Task<Result<>> pause(SandboxRef sandbox) override { return set_paused("pause", sandbox, true); }
  Task<Result<>> resume(SandboxRef sandbox) override { return set_paused("resume", sandbox, false); }

  Task<Result<SnapshotSize>> capture(CaptureRequest request) override {
    captures.push_back(request);
    return call<SnapshotSize>(
        "capture", request.sandbox, &capture_gate, [this, request]() -> Result<SnapshotSize> {
          if (!held.lives.contains(request.sandbox)) return fail(Code::kNotFound, "no such life");
          Guest& guest = held.lives.at(request.sandbox);
          if (request.replaces) held.snapshots.erase({request.tenant, request.id});
          EXPECT_TRUE(held.snapshots.emplace(StoredSnapshot{request.tenant, request.id}, guest).second)
              << "an id was used twice";
          guest.paused = guest.paused || request.then_pause;
          return SnapshotSize{.has_memory = guest.has_vm, .logical_bytes = 1000, .stored_bytes = 100};
        });
  }

  Task<Result<>> stop(SandboxRef sandbox) override {
    return call<void>("stop", sandbox, &stop_gate, [this, sandbox] {
      end_life(sandbox, {.message = "stopped"});
      return Result<>{};
    });
  }

  Task<Result<>> destroy(SandboxRef sandbox) override {
    return call<void>("destroy", sandbox, &destroy_gate, [this, sandbox] {
      end_life(sandbox, {.message = "destroyed"});
      held.lives.erase(sandbox);
      return Result<>{};
    });
  }

  Task<Result<std::vector<Life>>> list() override {
    std::vector<Life> lives;
    lives.reserve(held.lives.size());
    for (const auto& [sandbox, guest] : held.lives) lives.push_back({sandbox, guest.has_vm});
    co_return lives;
  }

  Task<Result<std::map<TenantId, uint64_t>>> stored_bytes() override {
    std::map<TenantId, uint64_t> totals;
    for (const auto& [snapshot, guest] : held.snapshots) totals[snapshot.tenant] += 100;
    co_return totals;
  }

  Task<Result<std::vector<StoredSnapshot>>> list_snapshots() override {
    std::vector<StoredSnapshot> snapshots;
    snapshots.reserve(held.snapshots.size());
    for (const auto& [snapshot, guest] : held.snapshots) snapshots.push_back(snapshot);
    co_return snapshots;
  }

  Task<Result<>> verify_snapshot(StoredSnapshot snapshot) override {
    co_await capture_gate.pass();
    if (held.snapshots.contains(snapshot)) co_return Result<>{};
    co_return fail(Code::kNotFound, "{} is missing", snapshot.id.text());
  }

  Task<Result<>> check_room(StoredSnapshot, size_t restores) override {
    co_return restores <= room_for_restores ? Result<>{} : fail(Code::kNoSpace, "the host's disk is full");
  }

  Task<Result<>> remove_snapshot(StoredSnapshot snapshot) override {
    return call<void>("remove_snapshot", {{snapshot.id.uuid}}, nullptr, [this, snapshot] {
      held.snapshots.erase(snapshot);
      return Result<>{};
    });
  }

  void end_vm(SandboxId id, Error why) {
    for (const auto& [sandbox, guest] : held.lives) {
      if (sandbox.id == id) end_life(sandbox, why);
    }
  }

  // Of the sandbox's newest life.
  Guest& guest(SandboxId id) { return held.lives.at(newest(id)); }
  const egress::Grant& grant(SandboxId id) const { return held.gateways.at(newest(id)).grant; }

  void decide(SandboxId id, egress::Decision decision) {
    held.gateways.at(newest(id)).decisions.push_back(std::move(decision));
    decided_.notify_all();
  }

  SandboxRef newest(SandboxId id) const {
    const auto after = held.lives.upper_bound({id, UINT64_MAX});
    if (after == held.lives.begin() || std::prev(after)->first.id != id)
      throw std::runtime_error{"it has no life"};
    return std::prev(after)->first;
  }

  // An id for each life, and for each that has a VM.
  std::vector<SandboxId> disks() const { return ids(false); }
  std::vector<SandboxId> running() const { return ids(true); }

  void open_gates() {
    for (Gate* gate : {&create_gate, &capture_gate, &pause_gate, &stop_gate, &destroy_gate, &dial_gate,
                       &grant_gate, &take_gate, &stall})
      gate->open();
  }

  NodeInfo machine{.id = "fake",
                   .vmm_version = "fake 1.0",
                   .memory_mib = 64 * 1024,
                   .disk_mib = 1024 * 1024,
                   .templates = {{.name = "base",
                                  .aliases = {"seed"},
                                  .digest = "sha256:" + std::string(64, 'a'),
                                  .resources = kDefaultResources}}};
  Holdings held;
  std::map<SandboxRef, std::vector<egress::Decision>> last_decisions;  // To take once the VM has ended.
  SandboxId pooled = SandboxId::random();
  Duration cpu{};
  size_t room_for_restores = SIZE_MAX;
  std::function<Result<std::unique_ptr<Stream>>(SandboxId)> on_dial;
  std::function<Result<std::unique_ptr<Duplex>>(uint16_t)> on_dial_port;
  std::function<void(SandboxId)> on_end;

  Gate create_gate, capture_gate, pause_gate, stop_gate, destroy_gate, dial_gate, grant_gate, take_gate;
  std::map<std::string, Error> errors;  // By the call's name.

  // Both count down. One call fails; and `stall` shuts at one of the moments before and after each call's
  // effect.
  int calls_until_failure = -1;
  int moments_until_stall = -1;
  Gate stall;

  std::vector<std::string> calls;  // The names of those that change something.
  std::vector<SandboxLaunch> launches;
  std::vector<CaptureRequest> captures;

 private:
  template <typename T>
  Task<Result<T>> call(std::string name, SandboxRef subject, Gate* gate, std::function<Result<T>()> effect) {
    calls.push_back(name);
    EXPECT_TRUE(busy_.insert(subject).second) << name << " overlaps another call";
    const Defer done{[&] { busy_.erase(subject); }};
    if (gate != nullptr) co_await gate->pass();
    co_await pass_moment();
    if (errors.contains(name)) co_return Failure{errors.at(name)};
    if (calls_until_failure-- == 0) co_return fail(Code::kInternal, "{} broke", name);
    Result<T> outcome = effect();
    co_await pass_moment();
    co_return outcome;
  }

  Task<> pass_moment() {
    if (moments_until_stall-- == 0) stall.shut();
    return stall.pass();
  }

  Task<Result<>> set_paused(std::string name, SandboxRef sandbox, bool paused) {
    return call<void>(std::move(name), sandbox, &pause_gate, [this, sandbox, paused]() -> Result<> {
      if (!has_vm(sandbox)) return fail(Code::kNotFound, "no such VM");
      held.lives.at(sandbox).paused = paused;
      return {};
    });
  }

  Result<Guest> guest_from(const SandboxLaunch& launch) const {
    if (const auto* from = std::get_if<FromSnapshot>(&launch.origin)) {
      const auto found = held.snapshots.find({launch.tenant, from->id});
      if (found == held.snapshots.end()) return fail(Code::kNotFound, "{} is missing", from->id.text());
      const bool boots = from->disk_only || !found->second.has_vm;
      return Guest{.disk = found->second.disk, .memory = boots ? 0 : found->second.memory};
    }
    if (const auto* from = std::get_if<FromDisk>(&launch.origin)) {
      const auto found = held.lives.find({launch.sandbox.id, from->generation});
      if (found == held.lives.end() || found->second.has_vm) return fail(Code::kConflict, "no free disk");
      return Guest{.disk = found->second.disk};
    }
    return Guest{};
  }

  bool has_vm(SandboxRef sandbox) const {
    return held.lives.contains(sandbox) && held.lives.at(sandbox).has_vm;
  }

  void end_life(SandboxRef sandbox, Error why) {
    if (!has_vm(sandbox)) return;
    held.lives.at(sandbox).has_vm = false;
    exits_[sandbox] = std::move(why);
    held.gateways.erase(sandbox);
    ended_.notify_all();
    decided_.notify_all();
    if (on_end) on_end(sandbox.id);
  }

  std::vector<SandboxId> ids(bool only_with_vm) const {
    std::vector<SandboxId> found;
    for (const auto& [sandbox, guest] : held.lives) {
      if (guest.has_vm || !only_with_vm) found.push_back(sandbox.id);
    }
    return found;
  }

  std::set<SandboxRef> busy_;
  std::set<SandboxRef> granting_;
  std::map<SandboxRef, Error> exits_;
  Notifier ended_;
  Notifier decided_;
};

}  // namespace airlock::control
