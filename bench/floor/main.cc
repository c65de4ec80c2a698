// airlock-bench: a real server beside the bare VMM and agent. scripts/bench runs it.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "bench/floor/envd.h"
#include "bench/floor/ingress.h"
#include "bench/floor/lifecycle.h"
#include "bench/floor/report.h"
#include "cli/host/host.h"

namespace airlock::bench {
namespace {

struct Options {
  std::string airlock;
  std::string directory;
  cli::HostOptions host;
  std::string figures = "all";
  Plan plan;
  LifecyclePlan lifecycle;

  bool wants(std::string_view table) const { return figures == "all" || figures == table; }

  cli::HostOptions host_in(const Path& folder) const {
    cli::HostOptions options = host;
    options.data_dir = directory / folder;
    return options;
  }
};

Task<Result<>> report(const Options& options, node::LocalNode& node, const Path& scratch,
                      const ServerProcess& server) {
  Clock& clock = node.context().clock;
  CO_TRY(const NodeInfo info, co_await node.info());
  CO_TRY(ApiClient api, ApiClient::make(clock, server.url(), server.api_key()));
  CO_TRY(const std::string served, co_await api.isolation());
  if (served != name_of(info.isolation)) {
    co_return fail(Code::kConflict, "the server runs {} and the floor {}", served, name_of(info.isolation));
  }
  const auto floor = make_direct_route(node, clock, scratch / "floor-disk");

  // The pool's base has to boot, and must not do so during a sample.
  CO_TRY(const SandboxId first, co_await api.create(kPooledResources));
  CO_TRY(co_await api.destroy(first));
  co_await clock.sleep(5s);
  CO_TRY(const Memory idle, server.memory());

  print_machine(info);
  if (options.wants("commands")) {
    CO_TRY(Results results, co_await measure(options.plan, *floor, *make_api_route(api), server, clock));
    results.idle_at_start = idle;
    print_report(options.plan, results);
  }
  if (options.wants("e2b")) {
    CO_TRY(auto rows, co_await measure_envd(options.plan.commands, api, server, clock));
    print_table(std::move(rows));
  }
  if (options.wants("ingress")) {
    CO_TRY(auto rows, co_await measure_ingress(options.plan, *floor, *make_api_route(api), server));
    print_table(std::move(rows));
  }
  if (options.wants("lifecycle")) {
    CO_TRY(auto rows,
           co_await measure_lifecycle(options.lifecycle, api, *floor, server, clock, scratch / "floor-pack"));
    print_table(std::move(rows));
  }
  co_return Result<>{};
}

Task<Result<>> compare(const Options& options, cli::Host& host, const ServerProcess& server) {
  SystemClock clock;
  Workers workers{2};
  CO_TRY(const auto node, co_await host.open_node(clock, workers));
  auto outcome = co_await report(options, *node, host.state_directory(), server);
  co_await node->close();
  co_return outcome;
}

Result<> run(const Options& options) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "this needs root; use scripts/bench");
  TRY(const ServerProcess server, ServerProcess::start(options.airlock, options.host_in("server")));
  TRY(const auto host,
      cli::Host::prepare(options.host_in("floor"), cli::Host::Purpose::kInspect, cli::print_progress));
  TRY(host->drop_privileges());
  Loop loop;
  return loop.run(compare(options, *host, server));
}

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) {
  airlock::bench::Options options;
  auto& plan = options.plan;
  const CLI::Range samples{1, 100'000};
  const CLI::Range mib{1, 4096};  // The guest's disk holds a file twice while it is replaced.

  CLI::App app{"Measures a real server beside the bare VMM and agent.", "scripts/bench"};
  app.option_defaults()->always_capture_default();
  app.add_option("--airlock", options.airlock)->required()->group("");
  app.add_option("--directory", options.directory)->required()->group("");
  app.add_option("--vmm", options.host.vmm, "As for airlock serve");
  app.add_option("--firecracker", options.host.firecracker, "As for airlock serve");
  app.add_flag("--allow-unfiltered-firecracker", options.host.allow_unfiltered_vmm, "As for airlock serve");
  app.add_option("--figures", options.figures, "Which of these tables to print")
      ->check(CLI::IsMember({"all", "commands", "e2b", "ingress", "lifecycle"}));
  app.add_option("--creates", plan.creates, "Samples of a create")->check(samples);
  app.add_option("--commands", plan.commands, "Samples of a command")->check(samples);
  app.add_option("--transfers", plan.transfers, "Samples of an upload, and of a download")->check(samples);
  app.add_option("--transfer-mib", plan.transfer_mib, "The size of those")->check(mib);
  app.add_option("--large-mib", plan.large_mib, "The size of the transfer that memory is watched in")
      ->check(mib);
  auto& lifecycle = options.lifecycle;
  app.add_option("--pooled-creates", lifecycle.pooled_creates, "Samples of a create from the pool")
      ->check(samples);
  app.add_option("--suspends", lifecycle.suspends, "Samples of a small suspend, and of a fork")
      ->check(samples);
  app.add_option("--wakes", lifecycle.wakes, "Rounds of suspend and wake")->check(samples);
  app.add_option("--idle-sandboxes", lifecycle.idle_sandboxes, "How many to hold at once")->check(samples);
  app.add_option("--changed-mib", lifecycle.changed_mib, "Random bytes in memory, for a large suspend")
      ->check(CLI::Range{1, 400});
  app.add_option("--disk-mib", lifecycle.disk_mib, "The same on the disk")->check(mib);
  CLI11_PARSE(app, argc, argv);

  std::signal(SIGPIPE, SIG_IGN);
  const auto outcome = airlock::bench::run(options);
  if (!outcome) fmt::print(stderr, "bench: {}\n", outcome.error().message);
  return outcome ? 0 : 1;
}
