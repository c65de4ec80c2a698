#include "node/guest_setup.h"

#include "base/crypto.h"
#include "node/startup.h"
#include "wire/limits.h"

namespace airlock::node {
namespace {

constexpr size_t kEntropyBytes = 64;
constexpr Duration kBootLimit = 180s;
constexpr Duration kResumeLimit = 60s;
constexpr Duration kCourtesyLimit = 10s;  // For what the host can do without.

constexpr Duration kWarmUpLimit = 20s;  // For each program.

using Argv = std::vector<std::string>;

std::vector<Argv> usual_programs() {
  return {{"/bin/sh", "-c", "ls -l /; true"},
          {"bash", "-lc", "true"},
          {"python3", "-c", "import json, os, re, subprocess"},
          {"node", "-e", "0"},
          {"git", "--version"}};
}

Task<Result<agent::Client>> connect(vmm::Vm& vm, Clock& clock) {
  CO_TRY(auto stream, co_await vm.dial());
  co_return agent::Client{std::move(stream), clock};
}

// A booting guest cannot announce itself, and TCP's own retries soon come seconds apart.
Task<agent::Client> connect_when_listening(vmm::Vm& vm, Clock& clock) {
  constexpr Duration kRetry = 100ms;
  for (Duration wait = kRetry;; wait = std::min<Duration>(wait + kRetry / 10, 1s)) {
    auto client = co_await with_deadline(clock, wait, "", connect(vm, clock));
    if (client) co_return *std::move(client);
    if (client.error().code != Code::kTimeout) co_await clock.sleep(kRetry);
  }
}

// The guest's clock is wrong by at most the time that setting it took, and the first call after a restore
// is slow: its pages are cold, and an emulator has to translate it.
Task<Result<>> set_clock_closely(agent::Client& agent, Clock& clock) {
  constexpr Duration kCloseEnough = 40ms;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Time began = clock.now();
    CO_TRY(co_await agent.set_clock());
    if (clock.now() - began <= kCloseEnough) break;
  }
  co_return Result<>{};
}

Task<Result<>> resume(agent::Client& agent, Clock& clock, std::optional<SandboxId> renamed,
                      agent::EgressRoot root) {
  CO_TRY(co_await agent.resume(random_bytes(kEntropyBytes), renamed ? renamed->uuid.hex().substr(0, 12) : "",
                               std::move(root)));
  co_return co_await set_clock_closely(agent, clock);
}

// A template may lack the program, so its outcome does not matter.
Task<Result<>> try_out(vmm::Vm& vm, Clock& clock, std::string id, Argv argv) {
  CO_TRY(agent::Client agent, co_await connect(vm, clock));
  auto process =
      co_await agent.start({.id = std::move(id), .argv = std::move(argv), .timeout = kWarmUpLimit});
  if (!process) co_return process.error().code == Code::kInvalid ? Result<>{} : Failure{process.error()};
  while (true) {
    CO_TRY(const agent::ProcessEvent event, co_await process->next());
    if (std::holds_alternative<agent::Exit>(event)) co_return Result<>{};
  }
}

Task<Result<>> try_all(vmm::Vm& vm, Clock& clock, std::string purpose, std::vector<Argv> programs) {
  for (size_t index = 0; index < programs.size(); ++index) {
    CO_TRY(co_await try_out(vm, clock, fmt::format("{}-{}", purpose, index), std::move(programs[index])));
  }
  co_return Result<>{};
}

Task<Result<>> connect_and_resume(vmm::Vm& vm, Clock& clock, std::optional<SandboxId> renamed,
                                  agent::EgressRoot root) {
  CO_TRY(agent::Client agent, co_await connect(vm, clock));
  co_return co_await resume(agent, clock, renamed, std::move(root));
}

Task<Result<>> connect_and_set_clock(vmm::Vm& vm, Clock& clock) {
  CO_TRY(agent::Client agent, co_await connect(vm, clock));
  co_return co_await set_clock_closely(agent, clock);
}

Task<Result<>> connect_and_sync(vmm::Vm& vm, Clock& clock) {
  CO_TRY(agent::Client agent, co_await connect(vm, clock));
  co_return co_await agent.sync();
}

Task<Result<>> resume_when_listening(vmm::Vm& vm, Clock& clock, std::optional<SandboxId> renamed,
                                     agent::EgressRoot root) {
  agent::Client agent = co_await connect_when_listening(vm, clock);
  co_return co_await resume(agent, clock, renamed, std::move(root));
}

Task<Result<>> settle_after_boot(vmm::Vm& vm, Clock& clock) {
  CO_TRY(co_await resume_when_listening(vm, clock, std::nullopt, {}));
  CO_TRY(co_await try_all(vm, clock, "warm-up", usual_programs()));
  co_return co_await connect_and_sync(vm, clock);
}

// An older agent would take either read-only drive for its whole root.
Task<Result<>> settle_on_layer(vmm::Vm& vm, Clock& clock, agent::EgressRoot root) {
  agent::Client agent = co_await connect_when_listening(vm, clock);
  CO_TRY(const agent::Hello hello, co_await agent.hello());
  if (hello.version < wire::kFirstVersionWithReleases) {
    co_return fail(Code::kUnsupported,
                   "it was built with a guest agent of version {}, which cannot mount a template's layer; "
                   "build it again",
                   hello.version);
  }
  CO_TRY(co_await resume(agent, clock, std::nullopt, std::move(root)));
  co_return co_await try_all(vm, clock, "warm-up", usual_programs());
}

Task<Result<std::unique_ptr<Stream>>> dial_agent(vmm::Vm& vm) { co_return co_await vm.dial(); }

Task<Result<>> exit_of(vmm::Vm& vm) { co_return Failure{co_await vm.wait_for_exit()}; }

// A connection breaks a moment before its VM's end is known, and the end says more.
Task<Result<>> within(Duration limit, vmm::Vm& vm, Clock& clock, Task<Result<>> work) {
  auto outcome =
      co_await with_deadline(clock, limit, "wait for the agent", first_of(std::move(work), exit_of(vm)));
  if (outcome || outcome.error().code != Code::kUnavailable) co_return outcome;
  auto exit = co_await with_deadline(clock, 2s, "", exit_of(vm));
  co_return exit.error().code == Code::kTimeout ? outcome : exit;
}

}  // namespace

Task<Result<>> resume_guest(vmm::Vm& vm, Clock& clock, std::optional<SandboxId> renamed,
                            agent::EgressRoot root) {
  return within(kResumeLimit, vm, clock, connect_and_resume(vm, clock, renamed, std::move(root)));
}

Task<Result<>> rejoin_guest(vmm::Vm& vm, Clock& clock, agent::EgressRoot root) {
  return within(kCourtesyLimit, vm, clock, connect_and_resume(vm, clock, std::nullopt, std::move(root)));
}

Task<Result<>> greet_guest(vmm::Vm& vm, Clock& clock, SandboxId id, agent::EgressRoot root) {
  return within(kBootLimit, vm, clock, resume_when_listening(vm, clock, id, std::move(root)));
}

Task<Result<>> ready_for_capture(vmm::Vm& vm, Clock& clock) {
  return within(kBootLimit, vm, clock, settle_after_boot(vm, clock));
}

Task<Result<>> ready_for_capture(vmm::Vm& vm, Clock& clock, Startup startup, agent::EgressRoot root,
                                 Node::Output output) {
  CO_TRY(co_await within(kBootLimit, vm, clock, settle_on_layer(vm, clock, std::move(root))));
  CO_TRY(co_await within(
      kReadinessLimit + kCourtesyLimit, vm, clock,
      run_startup(std::bind_front(dial_agent, std::ref(vm)), clock, std::move(startup), std::move(output))));
  co_return co_await sync_guest_fully(vm, clock);
}

Task<Result<>> rehearse(vmm::Vm& vm, Clock& clock, std::vector<std::string> argv) {
  std::vector<Argv> programs{{"/bin/sh", "-c", "bash -lc /bin/echo; true"}};
  if (!argv.empty()) programs.push_back(std::move(argv));
  return within(kResumeLimit, vm, clock, try_all(vm, clock, "rehearsal", std::move(programs)));
}

Task<Result<>> set_guest_clock(vmm::Vm& vm, Clock& clock) {
  return within(kCourtesyLimit, vm, clock, connect_and_set_clock(vm, clock));
}

Task<Result<>> sync_guest(vmm::Vm& vm, Clock& clock) {
  return within(kCourtesyLimit, vm, clock, connect_and_sync(vm, clock));
}

Task<Result<>> sync_guest_fully(vmm::Vm& vm, Clock& clock) {
  return within(agent::kLongStepLimit, vm, clock, connect_and_sync(vm, clock));
}

}  // namespace airlock::node
