#include "node/instance.h"

#include <fcntl.h>

#include "agent/ports.h"
#include "base/defer.h"
#include "base/log.h"
#include "model/port.h"
#include "node/guest_setup.h"
#include "node/steps.h"

namespace airlock::node {
namespace {

constexpr Duration kDialLimit = 30s;

Result<snapshot::Source> open_disk(const Path& path) {
  TRY(Fd file, open_file(path, O_RDONLY));
  TRY(Extents data, data_extents(file));
  const auto read = [disk = std::make_shared<Fd>(std::move(file))](uint64_t offset, std::span<char> buffer) {
    return read_at(*disk, offset, buffer);
  };
  return snapshot::Source{.extents = std::move(data), .read = read};
}

// Directly if it can, since a relay spends the guest's CPU on each byte a second time.
Task<Result<std::unique_ptr<Duplex>>> reach_port(vmm::Vm& vm, Clock& clock, uint16_t port) {
  auto direct = co_await vm.dial_port(port);
  if (direct || !is_port_not_open(direct.error())) co_return direct;
  CO_TRY(auto relayed, co_await vm.dial());
  CO_TRY(co_await agent::connect_to_loopback(*relayed, clock, port));
  co_return relayed;
}

}  // namespace

Instance::Instance(const Context& context, SandboxRef ref, Record record, Scratch::Entry draft, Guest guest,
                   Layers::Pin layer)
    : context_{context},
      ref_{ref},
      record_{std::move(record)},
      draft_{std::move(draft)},
      directory_{*draft_},
      layer_{std::move(layer)},
      guest_{std::make_shared<Guest>(std::move(guest))} {}

Instance::Instance(const Context& context, SandboxRef ref, Result<Record> record, Path directory,
                   Bases& bases, Layers& layers)
    : context_{context}, ref_{ref}, record_{std::move(record)}, directory_{std::move(directory)} {
  if (record_) base_to_adopt_ = bases.pin(record_->description.memory->base);
  if (record_ && record_->description.release) layer_ = layers.pin(*record_->description.release);
}

Result<Instance::Held> Instance::guest() const {
  if (!guest_) return fail(Code::kNotFound, "{} has no VM", ref_.id.text());
  return guest_;
}

// Kept first: the next server kills a kept VM that has no directory, but would take the reverse for a reboot.
Task<Result<>> Instance::publish(Path directory) {
  CO_TRY(const Held held, guest());
  Steps steps{context_.clock, ref_.id};
  CO_TRY(held->vm->keep());
  Defer undo{[&] { held->vm->kill(); }};
  CO_TRY(co_await context_.workers.run([&] {
    auto renamed = rename_durably(directory_, directory);
    if (!renamed && !file_exists(directory_)) std::ignore = context_.scratch.remove(directory);
    return renamed;
  }));
  undo.dismiss();
  directory_ = std::move(directory);
  draft_.reset();
  steps.end("publish");
  co_return Result<>{};
}

Task<Result<>> Instance::adopt() {
  if (!record_) co_return Failure{record_.error()};
  Bases::Pin base = std::move(base_to_adopt_);
  const snapshot::Description& about = record_->description;
  CO_TRY(auto vm, co_await context_.vmm.adopt(ref_, about.memory->vmm.isolation, about.resources,
                                              record_->memory_map));
  if (!vm) co_return Result<>{};
  guest_ = std::make_shared<Guest>(std::move(vm), std::move(base), nullptr,
                                   context_.gateway(ref_, Gateway::Origin::kAdopted));
  paused_ = true;
  motion_ = Motion::kUnknown;
  has_dead_connections_ = true;
  co_return Result<>{};
}

Task<Result<Instance::Held>> Instance::running_guest() {
  co_await turn_.lock();
  CO_TRY(const Held held, guest());
  if (paused_) co_return fail(Code::kConflict, "{} is paused", ref_.id.text());
  if (context_.disk.low()) co_return context_.disk.too_low();
  co_return held;
}

Task<Result<std::unique_ptr<Stream>>> Instance::dial() {
  CO_TRY(const Held held, co_await running_guest());
  co_return co_await with_deadline(context_.clock, kDialLimit, "connect to the sandbox's agent",
                                   held->vm->dial());
}

Task<Result<std::unique_ptr<Duplex>>> Instance::dial_port(uint16_t port) {
  CO_TRY(const Held held, co_await running_guest());
  co_return co_await with_deadline(context_.clock, kDialLimit, fmt::format("connect to port {}", port),
                                   reach_port(*held->vm, context_.clock, port));
}

Task<Error> Instance::wait_for_exit() {
  const auto held = guest();
  if (!held) co_return held.error();
  Error reason = co_await (*held)->vm->wait_for_exit();
  last_decisions_ = (*held)->gateway->close_after_exit();
  guest_.reset();
  co_return reason;
}

Task<Result<>> Instance::set_grant(egress::Grant grant) {
  co_return guest_ ? co_await guest_->gateway->set_grant(std::move(grant)) : Result<>{};
}

Task<std::vector<egress::Decision>> Instance::take_decisions() {
  co_return guest_ ? co_await guest_->gateway->take_decisions() : std::exchange(last_decisions_, {});
}

Task<Result<>> Instance::wait_for_decisions() {
  if (!guest_) co_return Failure{guest().error()};
  co_return co_await guest_->gateway->wait_for_decisions();
}

Task<Result<Duration>> Instance::cpu_time() {
  CO_TRY(const Held held, guest());
  co_return co_await held->vm->cpu_time();
}

// Root in the guest can break the agent, so nothing depends on its answer.
Task<> Instance::sync(Guest& guest) {
  if (motion_ != Motion::kRunning) co_return;
  const auto synced = co_await sync_guest(*guest.vm, context_.clock);
  if (!synced) log::warning("{} did not sync its disk: {}", ref_.id.text(), synced.error().message);
}

Task<Result<>> Instance::freeze(Guest& guest) {
  if (motion_ == Motion::kFrozen) co_return Result<>{};
  frozen_at_ = context_.clock.now();
  CO_TRY(co_await guest.vm->freeze());
  motion_ = Motion::kFrozen;
  co_return Result<>{};
}

// Brings the VM to the state that it should rest in.
Task<Result<>> Instance::settle(Guest& guest) {
  if (paused_ || context_.disk.low()) co_return co_await freeze(guest);
  if (motion_ == Motion::kRunning) co_return Result<>{};
  CO_TRY(co_await guest.vm->thaw());
  if (std::exchange(motion_, Motion::kRunning) == Motion::kFrozen) {
    log::debug("{} was frozen for {} us", ref_.id.text(), (context_.clock.now() - frozen_at_) / 1us);
  }
  if (context_.disk.low()) co_return co_await freeze(guest);
  const auto told = co_await (std::exchange(has_dead_connections_, false)
                                  ? rejoin_guest(*guest.vm, context_.clock, context_.egress_root())
                                  : set_guest_clock(*guest.vm, context_.clock));
  if (!told) log::warning("{} goes on without the right time: {}", ref_.id.text(), told.error().message);
  co_return Result<>{};
}

Task<Result<>> Instance::park() {
  CO_TRY(const Held held, guest());
  paused_ = true;
  co_return co_await freeze(*held);
}

Task<Result<>> Instance::unpark(egress::Grant grant) {
  CO_TRY(const Held held, guest());
  Steps steps{context_.clock, ref_.id};
  CO_TRY(co_await held->gateway->set_first_grant(std::move(grant)));
  steps.end("gateway");
  CO_TRY(co_await resume());
  steps.end("agent");
  co_return Result<>{};
}

Task<Result<>> Instance::pause() {
  const auto turn = co_await turn_.lock();
  CO_TRY(const Held held, guest());
  co_await sync(*held);
  co_return co_await park();
}

Task<Result<>> Instance::resume() {
  const auto turn = co_await turn_.lock();
  CO_TRY(const Held held, guest());
  paused_ = false;
  co_return co_await settle(*held);
}

Task<Result<>> Instance::heed_disk() {
  // Out of turn, because whoever has that may be waiting for an agent that chooses not to answer.
  if (const Held running = guest_; running && context_.disk.low()) CO_TRY(co_await freeze(*running));
  const auto turn = co_await turn_.lock();
  const Held held = guest_;
  co_return held && !paused_ ? co_await settle(*held) : Result<>{};
}

// Leaves the VM frozen, if it gets that far.
Task<Result<snapshot::Contents>> Instance::gather(Held guest, const CaptureRequest& request) {
  if (!record_) co_return Failure{record_.error()};
  const bool with_memory = guest && !request.disk_only;
  const uint64_t to_capture = with_memory ? guest->vm->bytes_to_capture() : 0;
  CO_TRY(co_await context_.workers.run([&] { return context_.disk.check_room(to_capture); }));
  snapshot::Contents contents{.description = record_->description};
  if (guest) {
    // A builder's disk is all that its step leaves, so it must not lack what the guest was slow to write.
    if (is_published()) co_await sync(*guest);
    if (!is_published() && motion_ == Motion::kRunning)
      CO_TRY(co_await sync_guest_fully(*guest->vm, context_.clock));
    CO_TRY(co_await freeze(*guest));
  }
  if (with_memory) {
    CO_TRY(vmm::Capture captured, co_await guest->vm->capture());
    contents.memory = {.extents = united(captured.changed, record_->merged),
                       .read = std::move(captured.read)};
    contents.device_state = std::move(captured.state);
  } else {
    contents.description.memory.reset();
  }
  CO_TRY(co_await context_.workers.run([&]() -> Result<> {
    TRY(contents.disk, open_disk(disk()));
    if (request.restores == 0) return {};
    return context_.disk.check_room(request.restores * total_length(contents.disk.extents) +
                                    total_length(contents.memory.extents));
  }));
  co_return contents;
}

Task<Result<SnapshotSize>> Instance::capture(CaptureRequest request, Snapshots& snapshots) {
  auto turn = co_await turn_.lock();
  const Held held = guest_;
  auto contents = co_await gather(held, request);

  std::shared_ptr<void> copy;
  if (contents && held && !paused_ && !request.then_pause) {
    copy = (co_await snapshots.copy(*contents)).value_or(nullptr);
  }
  if (copy) {
    CO_TRY(co_await settle(*held));
    turn.reset();
  }
  auto size = contents ? co_await snapshots.save(request, *std::move(contents), held ? held->base : nullptr)
                       : Failure{contents.error()};
  if (held && !copy) {
    paused_ = paused_ || (size && request.then_pause);
    std::ignore = co_await settle(*held);  // If that fails the VM has ended, which wait_for_exit tells.
  }
  co_return size;
}

Task<> Instance::end_vm() {
  if (const Held held = guest_) {
    held->gateway->close();
    co_await held->vm->stop();
  }
  guest_.reset();
}

Task<Result<>> Instance::stop() {
  const auto turn = co_await turn_.lock();
  if (const Held held = guest_) co_await sync(*held);
  co_await end_vm();
  co_return co_await context_.bulk.run([&] { return sync_path(disk()); });
}

Task<Result<>> Instance::destroy() {
  co_await end_vm();
  co_return co_await context_.workers.run([&] { return context_.scratch.remove(directory_); });
}

}  // namespace airlock::node
