#include "vmm/jailed_vm.h"

#include "model/port.h"

namespace airlock::vmm {

JailedVm::JailedVm(const Executor& executor, const Context& context, const Dialect& dialect, Resources size,
                   launcher::JailHandle jail)
    : context_{context},
      dialect_{dialect},
      memory_bytes_{size.memory_mib * kMiB},
      jail_{
          std::make_shared<WatchedJail>(context.clock, context.patience, context.is_frozen, std::move(jail))},
      background_{executor} {
  background_.spawn(WatchedJail::drain_console(jail_, make_stream(executor, jail_->handle.take_console())));
  background_.spawn(WatchedJail::await_ending(jail_));
}

JailedVm::~JailedVm() {
  if (!kept_) jail_->kill("the VM was dropped");
  jail_->links->cut();
}

Task<Result<>> JailedVm::start(launcher::StartRequest request, Snapshot from, Task<Result<>> clearance) {
  auto started = co_await jail_->ask("reach the VMM", reach(dialect_.ready_text));
  if (started) started = co_await jail_->ask("load the VM", load(request, std::move(from.state)));
  Result<> prepared;
  if (started && from.patch) prepared = co_await from.patch(std::bind_front(&Insides::write, insides_, map_));
  if (started && prepared && clearance.valid()) prepared = co_await std::move(clearance);
  if (!prepared) {
    co_await stop();
    co_return prepared;
  }
  if (started) started = co_await jail_->ask("start the VM", jail_->control->run(request));
  if (!started) co_return Failure{with_console(started.error())};
  background_.spawn(WatchedJail::watch_vmm(jail_));
  co_return started;
}

Task<Result<>> JailedVm::take_over(MemoryMap map) {
  kept_ = true;
  map_ = std::move(map);
  CO_TRY(co_await jail_->ask("reach the VMM", reach("")));
  background_.spawn(WatchedJail::watch_vmm(jail_));
  co_return Result<>{};
}

Task<Result<>> JailedVm::reach(std::string_view ready_text) {
  co_await jail_->console.wait_for(std::string{ready_text});
  CO_TRY(Fd connection, co_await jail_->handle.control());
  jail_->control = dialect_.control(
      make_stream(co_await boost::asio::this_coro::executor, std::move(connection)), context_.clock);
  background_.spawn(WatchedJail::watch_guest(jail_));
  CO_TRY(co_await jail_->control->greet());
  CO_TRY(auto files, co_await jail_->handle.insides());
  insides_ = std::make_shared<const Insides>(std::move(files), memory_bytes_);
  co_return Result<>{};
}

Task<Result<>> JailedVm::load(launcher::StartRequest request, std::string state) {
  CO_TRY(insides_->write_state(state));  // To memory, and no guest has run yet: this cannot block.
  CO_TRY(co_await jail_->control->load(request));
  if (request.start == launcher::Start::kBoot && dialect_.dumps_booted_memory) co_return Result<>{};
  CO_TRY(map_, co_await context_.workers.run([&] { return insides_->locate("/vm/memory"); }));
  co_return Result<>{};
}

Result<> JailedVm::keep() {
  TRY(jail_->handle.keep());
  kept_ = true;
  return {};
}

Task<Result<>> JailedVm::freeze() {
  CO_TRY(co_await jail_->ask("freeze the VM", jail_->control->freeze()));
  jail_->set_frozen(true);
  co_return Result<>{};
}

Task<Result<>> JailedVm::thaw() {
  jail_->set_frozen(false);
  return jail_->ask("let the VM go on", jail_->control->thaw());
}

Task<Result<Capture>> JailedVm::capture() {
  // Emptied first, so that an earlier state can never pass for this one.
  CO_TRY(co_await context_.workers.run([&] { return insides_->write_state(""); }));
  constexpr uint64_t kSlowestDisk = 5 * kMiB;  // A second.
  const std::chrono::seconds to_write{bytes_to_capture() / kSlowestDisk};
  CO_TRY(co_await jail_->try_asking("capture the VM", jail_->control->save(map_.empty()), to_write));
  co_return co_await context_.workers.run([&]() -> Result<Capture> {
    Capture captured{.read = std::bind_front(&Insides::read, insides_, map_)};
    TRY(captured.state, insides_->read_state());
    TRY(captured.changed, insides_->changes(map_));
    return captured;
  });
}

Task<Result<Duration>> JailedVm::cpu_time() {
  return context_.workers.run([insides = insides_] { return insides->cpu_time(); });
}

void JailedVm::kill() { jail_->kill("the VM was stopped"); }

Task<> JailedVm::stop() {
  kill();
  std::ignore = co_await jail_->until_ended();
}

Task<Result<std::unique_ptr<Duplex>>> JailedVm::dial() {
  auto stream = co_await connect(kAgentLink, kAgentPort);
  if (stream || !is_port_not_open(stream.error())) co_return stream;
  co_return fail(Code::kUnavailable, "the agent refused a connection");
}

Task<Result<std::unique_ptr<Duplex>>> JailedVm::dial_port(uint16_t port) {
  return connect(kWorkloadLink, port);
}

Task<Result<std::unique_ptr<Duplex>>> JailedVm::connect(Link link, uint16_t port) {
  const auto jail = jail_;
  auto turn = co_await jail->socket_turns.lock();
  auto socket = co_await jail->handle.tcp_socket();
  turn.reset();
  if (!socket) co_return while_doing("reach the VM", socket.error());
  co_return co_await jail->links->connect(*std::move(socket), link, port);
}

Task<Error> JailedVm::wait_for_exit() {
  const auto ended = co_await jail_->until_ended();
  if (jail_->launcher_lost()) co_await Notifier{}.wait();
  co_return with_console(ended.error());
}

Error JailedVm::with_console(Error error) const {
  std::erase_if(error.details, [](const Error::Detail& detail) { return detail.key == "console"; });
  error.details.push_back({.key = "console", .value = jail_->console.last_lines()});
  return error;
}

}  // namespace airlock::vmm
