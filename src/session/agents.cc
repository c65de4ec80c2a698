#include "session/agents.h"

#include <algorithm>
#include <csignal>

#include "control/supervisor.h"
#include "model/command.h"

namespace airlock::session {
namespace {

constexpr std::string_view kList = "processes";

// Keeps its place in the count, and its sandbox in use, for as long as it is open, whoever comes to own it.
class CountedStream final : public Stream {
 public:
  CountedStream(std::unique_ptr<Stream> stream, std::shared_ptr<void> place, std::shared_ptr<void> hold)
      : stream_{std::move(stream)}, place_{std::move(place)}, hold_{std::move(hold)} {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override { return stream_->read_some(buffer); }
  Task<Result<>> write(std::string_view data) override { return stream_->write(data); }

 private:
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<void> place_;
  std::shared_ptr<void> hold_;
};

}  // namespace

Task<Result<agent::Client>> Agents::connect(TenantId tenant, SandboxId sandbox, Use use) {
  CO_TRY(const auto supervisor, sandboxes_.find(tenant, sandbox));
  CO_TRY(const Claim place, count_.add(sandbox));
  co_return co_await dial_when_ready<agent::Client>(
      *supervisor, clock_, use, [&](Claim hold) { return dial(*supervisor, place, std::move(hold)); });
}

Task<Result<agent::Client>> Agents::reconnect(control::Supervisor& sandbox, Use use) {
  CO_TRY(Claim place, count_.add(sandbox.ref().id));
  Claim hold = co_await sandbox.hold(use);
  co_return co_await dial(sandbox, std::move(place), std::move(hold));
}

Task<Result<agent::Client>> Agents::dial(control::Supervisor& sandbox, Claim place, Claim hold) {
  CO_TRY(auto stream, co_await sandbox.dial());
  co_return agent::Client{
      std::make_unique<CountedStream>(std::move(stream), std::move(place), std::move(hold)), clock_};
}

Task<Result<Page<agent::ProcessInfo>>> Agents::list_processes(TenantId tenant, SandboxId sandbox,
                                                              PageRequest page) {
  CO_TRY(const size_t size, page_size(page));
  CO_TRY(const std::string after, page.cursor ? parse_cursor(kList, *page.cursor) : "");
  CO_TRY(auto client, co_await connect(std::move(tenant), sandbox));
  CO_TRY(auto processes, co_await client.list_processes());

  std::erase_if(processes, [&](const agent::ProcessInfo& process) { return process.spec.id <= after; });
  std::ranges::sort(processes, {},
                    [](const agent::ProcessInfo& process) -> auto& { return process.spec.id; });
  Page<agent::ProcessInfo> found{.items = std::move(processes)};
  if (found.items.size() > size) {
    found.items.resize(size);
    found.next_cursor = make_cursor(kList, found.items.back().spec.id);
  }
  for (agent::ProcessInfo& process : found.items) process.spec.env.clear();
  co_return found;
}

Task<Result<agent::ProcessInfo>> Agents::get_process(TenantId tenant, SandboxId sandbox,
                                                     std::string process) {
  CO_TRY(validate_process_id(process));
  CO_TRY(auto client, co_await connect(std::move(tenant), sandbox));
  CO_TRY(auto info, co_await client.get_process(agent::ById{std::move(process)}));
  info.spec.env.clear();
  co_return info;
}

Task<Result<>> Agents::signal(TenantId tenant, SandboxId sandbox, std::string process, int64_t number) {
  CO_TRY(validate_process_id(process));
  CO_TRY(validate_signal(number));
  CO_TRY(auto client, co_await connect(std::move(tenant), sandbox));
  const auto scope = number == SIGKILL ? agent::SignalScope::kTree : agent::SignalScope::kProcess;
  co_return co_await client.signal(agent::ById{std::move(process)}, static_cast<int>(number), scope);
}

Task<Result<>> Agents::kill(TenantId tenant, SandboxId sandbox, std::string process) {
  return signal(std::move(tenant), sandbox, std::move(process), SIGKILL);
}

}  // namespace airlock::session
