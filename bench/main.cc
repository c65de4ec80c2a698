// airlock-bench: a real server beside the bare VMM and agent. scripts/bench runs it.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "bench/report.h"
#include "cli/host.h"

namespace airlock::bench {
namespace {

struct Options {
  std::string airlock;
  std::string directory;
  cli::HostOptions host;
  Plan plan;

  cli::HostOptions host_in(const Path& folder) const {
    cli::HostOptions options = host;
    options.data_dir = directory / folder;
    return options;
  }
};

Task<Result<>> compare(Plan plan, cli::Host& host, const ServerProcess& server, Memory idle_at_start) {
  SystemClock clock;
  Workers workers{2};
  CO_TRY(const auto node, co_await host.open_node(clock, workers));
  CO_TRY(const NodeInfo info, co_await node->info());
  const auto floor = make_direct_route(*node, clock, host.state_directory() / "disks/floor");
  CO_TRY(const auto subject,
         co_await connect_api_route(clock, server.url(), server.api_key(), info.isolation));
  CO_TRY(Results results, co_await measure(plan, *floor, *subject, server, clock));
  results.idle_at_start = idle_at_start;
  print_report(plan, results, info);
  co_return Result<>{};
}

Result<> run(const Options& options) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "this needs root; use scripts/bench");
  TRY(const ServerProcess server, ServerProcess::start(options.airlock, options.host_in("server")));
  TRY(const Memory idle, server.memory());
  TRY(const auto host,
      cli::Host::prepare(options.host_in("floor"), cli::Host::Purpose::kInspect, cli::print_progress));
  TRY(host->drop_privileges());
  Loop loop;
  return loop.run(compare(options.plan, *host, server, idle));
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
  app.add_option("--creates", plan.creates, "Samples of a create")->check(samples);
  app.add_option("--commands", plan.commands, "Samples of a command")->check(samples);
  app.add_option("--transfers", plan.transfers, "Samples of an upload, and of a download")->check(samples);
  app.add_option("--transfer-mib", plan.transfer_mib, "The size of those")->check(mib);
  app.add_option("--large-mib", plan.large_mib, "The size of the transfer that memory is watched in")
      ->check(mib);
  CLI11_PARSE(app, argc, argv);

  std::signal(SIGPIPE, SIG_IGN);
  const auto outcome = airlock::bench::run(options);
  if (!outcome) fmt::print(stderr, "bench: {}\n", outcome.error().message);
  return outcome ? 0 : 1;
}
