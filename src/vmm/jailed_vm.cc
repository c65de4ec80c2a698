#include "vmm/jailed_vm.h"

#include "vmm/agent_link.h"
#include "vmm/console.h"

namespace airlock::vmm {
namespace {

std::string describe(const Result<launcher::Ending>& ending) {
  if (!ending) return ending.error().message;
  if (ending->out_of_memory) return "the VMM was killed for want of memory";
  if (ending->signal != 0) return fmt::format("the VMM was killed by signal {}", ending->signal);
  if (ending->exit_code != 0) return fmt::format("the VMM exited with status {}", ending->exit_code);
  return "the guest shut down, or its kernel panicked";
}

}  // namespace

class JailedVm::Life {
 public:
  Life(Clock& time, Duration limit, launcher::JailHandle handle)
      : clock{time}, patience{limit}, jail{std::move(handle)} {}

  // The first reason given is the one reported.
  void kill(std::string reason) {
    if (!reason_) reason_ = std::move(reason);
    link->cut();
    jail.kill();
  }

  Task<Result<>> until_ended() {
    while (!ended_) co_await changed_.wait();
    co_return fail(Code::kUnavailable, "{}", *reason_);
  }

  // A VMM that fails a request is in an unknown state, so it does not get another.
  Task<Result<>> ask(std::string doing, Task<Result<>> request) {
    const auto turn = co_await turns_.lock();
    const auto answer =
        co_await with_deadline(clock, patience, doing, first_of(std::move(request), until_ended()));
    if (answer) co_return answer;
    if (answer.error().code == Code::kTimeout) kill("the VMM stopped answering: " + answer.error().message);
    // A closed connection means that the VMM is ending by itself, and how it ends will say more.
    if (answer.error().code == Code::kUnavailable)
      std::ignore = co_await with_deadline(clock, 2s, "", until_ended());
    kill(answer.error().message);
    co_return co_await until_ended();
  }

  static Task<> drain_console(std::shared_ptr<Life> life, std::unique_ptr<Stream> stream) {
    co_await life->console.drain(*stream, life->clock);
  }

  static Task<> await_ending(std::shared_ptr<Life> life) {
    const auto ending = co_await life->jail.ending();
    life->kill(describe(ending));
    co_await race(life->console.wait_for_end(), life->clock.sleep(1s));
    life->ended_ = true;
    life->changed_.notify_all();
  }

  static Task<> watch_guest(std::shared_ptr<Life> life) {
    life->kill((co_await life->control->watch()).message);
  }

  static Task<> watch_vmm(std::shared_ptr<Life> life) {
    do {
      co_await life->clock.sleep(life->patience / 6);
    } while (co_await life->ask("check on the VMM", life->control->ping()));
  }

  Clock& clock;
  Duration patience;
  launcher::JailHandle jail;
  Console console;
  std::shared_ptr<AgentLink> link = std::make_shared<AgentLink>();
  std::unique_ptr<Control> control;

 private:
  Mutex turns_;
  std::optional<std::string> reason_;
  bool ended_ = false;
  Notifier changed_;
};

JailedVm::JailedVm(const Executor& executor, Clock& clock, Duration patience, launcher::JailHandle jail)
    : life_{std::make_shared<Life>(clock, patience, std::move(jail))}, background_{executor} {
  background_.spawn(Life::drain_console(life_, make_stream(executor, life_->jail.take_console())));
  background_.spawn(Life::await_ending(life_));
}

JailedVm::~JailedVm() { life_->kill("the VM was dropped"); }

Task<Result<>> JailedVm::start(const Driver& driver, launcher::StartRequest request) {
  auto started = co_await life_->ask("reach the VMM", connect(driver));
  if (started) {
    background_.spawn(Life::watch_guest(life_));
    started = co_await life_->ask("start the VM", life_->control->start(request));
  }
  if (!started) co_return Failure{with_console(started.error())};
  background_.spawn(Life::watch_vmm(life_));
  co_return started;
}

Task<Result<>> JailedVm::connect(const Driver& driver) {
  co_await life_->console.wait_for(driver.ready_text);
  CO_TRY(Fd connection, co_await life_->jail.control());
  life_->control = driver.control(
      make_stream(co_await boost::asio::this_coro::executor, std::move(connection)), life_->clock);
  co_return Result<>{};
}

Task<Result<>> JailedVm::freeze() { return life_->ask("freeze the VM", life_->control->freeze()); }

Task<Result<>> JailedVm::capture() { return life_->ask("capture the VM", life_->control->capture()); }

Task<> JailedVm::stop() {
  life_->kill("the VM was stopped");
  std::ignore = co_await life_->until_ended();
}

Task<Result<std::unique_ptr<Stream>>> JailedVm::dial() {
  const auto life = life_;
  auto socket = co_await life->jail.agent_socket();
  if (!socket) co_return while_doing("reach the VM", socket.error());
  co_return co_await life->link->connect(*std::move(socket));
}

Task<Error> JailedVm::wait_for_exit() { co_return with_console((co_await life_->until_ended()).error()); }

Error JailedVm::with_console(Error error) const {
  std::erase_if(error.details, [](const Error::Detail& detail) { return detail.key == "console"; });
  error.details.push_back({.key = "console", .value = life_->console.last_lines()});
  return error;
}

}  // namespace airlock::vmm
