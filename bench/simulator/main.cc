// Usage: airlock-simulator COUNT HOST REPLICA MASTER_KEY_IN_HEX
//
// Many simulated nodes in one process, for measuring a control plane. Each has a real port on HOST, and
// renews a real lease through the replica whose cluster port is REPLICA.
#include <sys/resource.h>

#include <csignal>
#include <list>

#include "base/crypto.h"
#include "base/loop.h"
#include "base/text.h"
#include "bench/simulator/simulated_node.h"
#include "link/leaseholder.h"
#include "link/service.h"

namespace airlock::bench {
namespace {

constexpr uint64_t kMemoryMib = uint64_t{512} * 1024;
constexpr uint64_t kDiskMib = 100 * kMemoryMib;

class Machine final : public link::Tether {
 public:
  Machine(const Executor& executor, const link::Trust& trust, const std::string& name,
          http::Listener listener, const http::Endpoint& replica)
      : holder_{clock_,
                trust,
                *this,
                {.identity = {.id = name, .name = name, .address = listener.address.text()},
                 .replicas = {replica},
                 .describe = std::bind_front(&Machine::describe, this),
                 .on_renewal = [this](const link::Verdict& verdict,
                                      bool) { service_.notice_epochs(verdict.epochs); }}},
        service_{executor,
                 clock_,
                 trust,
                 std::move(listener.socket),
                 name,
                 performer_,
                 [this] { return holds(); }} {}

  // Real nodes do not renew all in the same moment.
  Task<> run(Duration delay) {
    co_await clock_.sleep(delay);
    co_await holder_.run();
  }

  Duration now() const override { return std::chrono::steady_clock::now().time_since_epoch(); }
  Duration end() const override { return end_; }
  Task<Result<>> forfeit() override { co_return Result<>{}; }
  Task<Result<>> extend_to(Duration end) override {
    end_ = end;
    co_return Result<>{};
  }

 private:
  Task<std::optional<link::Abilities>> describe() {
    co_return link::Abilities{
        .vmm_version = "simulated",
        .base = {.name = "base", .digest = "sha256:" + std::string(64, '0'), .resources = kDefaultResources},
        .room = (co_await performer_.room()).value_or(NodeRoom{})};
  }

  SystemClock clock_;
  Duration end_{};
  SimulatedNode node_;
  link::Performer performer_{node_, kMemoryMib, kDiskMib};
  link::Leaseholder holder_;
  link::Service service_;
};

// Until it is killed.
Result<> simulate(std::span<const std::string> arguments) {
  if (arguments.size() != 4) return fail(Code::kInvalid, "usage: COUNT HOST REPLICA MASTER_KEY_IN_HEX");
  const int count = parse_number<int>(arguments[0]).value_or(0);
  TRY(const http::Endpoint replica, http::parse_endpoint(arguments[2]));
  TRY(const link::Trust trust, link::Trust::derive(from_hex(arguments[3]).value_or("")));
  Loop loop;
  std::list<Machine> machines;
  TaskGroup tasks{loop.executor()};
  for (int number = 0; number < count; ++number) {
    TRY(http::Listener listener, http::listen(arguments[1] + ":0"));
    Machine& machine = machines.emplace_back(loop.executor(), trust, fmt::format("simulated-{}", number),
                                             std::move(listener), replica);
    tasks.spawn(machine.run(Duration{3s} * number / count));
  }
  loop.run(tasks.join());
  return {};
}

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  const auto ended = airlock::bench::simulate(std::vector<std::string>{argv + 1, argv + argc});
  if (!ended) fmt::print(stderr, "{}\n", ended.error().message);
  return ended ? 0 : 1;
} catch (...) {
  return 1;
}
