#include "bench/floor/report.h"

#include <sys/utsname.h>

#include <thread>

#include "bench/floor/table.h"

namespace airlock::bench {
namespace {

constexpr double kMostCreateCpuMs = 5;
constexpr double kMostCreateRatio = 1.25;
constexpr double kMostCommandExtraMs = 2;
constexpr double kLeastTransferRatio = 0.8;
constexpr double kMostTransferGrowthMib = 2;
constexpr double kMostIdleMib = 30;

Row timing_row(std::string figure, const Comparison& times, std::string result, std::string target) {
  const auto count = static_cast<double>(times.subject.size());
  return {std::move(figure),
          spread(times.subject),
          spread(times.floor),
          std::move(result),
          std::move(target),
          fmt::format("{:.1f}", in_ms(times.server_cpu) / count),
          fmt::format("{} at {:.1f}/s", count, count * 1000 / in_ms(times.elapsed))};
}

Row create_row(const Comparison& times) {
  const double ratio = median_ms(times.subject) / median_ms(times.floor);
  return timing_row("create until first output", times, fmt::format("{:.2f}x the time", ratio),
                    verdict(ratio <= kMostCreateRatio, fmt::format("at most {}x", kMostCreateRatio)));
}

Row command_row(const Comparison& times) {
  const auto [extra, margin] = difference_of_pairs(times.subject, times.floor);
  const double ratio = median_ms(times.subject) / median_ms(times.floor);
  return timing_row(
      "`echo hi`, to its exit", times, fmt::format("{:+.1f} +/- {:.1f} ms, {:.2f}x", extra, margin, ratio),
      verdict(extra <= kMostCommandExtraMs, fmt::format("at most +{} ms", kMostCommandExtraMs)));
}

Row transfer_row(std::string_view direction, uint64_t mib, const Comparison& times) {
  const double ratio = median_ms(times.floor) / median_ms(times.subject);
  const double rate = static_cast<double>(mib) * 1000 / median_ms(times.subject);
  return timing_row(fmt::format("{} {} MiB", direction, mib), times,
                    fmt::format("{:.2f}x the speed, {:.0f} MiB/s", ratio, rate),
                    verdict(ratio >= kLeastTransferRatio, fmt::format("at least {}x", kLeastTransferRatio)));
}

Row idle_row(std::string figure, const Memory& memory) {
  return {std::move(figure), fmt::format("{:.1f}", memory.server_rss_mib),
          fmt::format("{:.1f}", memory.rss_mib), fmt::format("{:.1f}", memory.pss_mib),
          verdict(memory.server_rss_mib <= kMostIdleMib, fmt::format("server at most {}", kMostIdleMib))};
}

Row peak_row(uint64_t mib, const Memory& memory, std::string target) {
  return {fmt::format("peak, moving {} MiB each way", mib), "", fmt::format("{:.1f}", memory.peak_rss_mib),
          "", std::move(target)};
}

}  // namespace

void print_machine(const NodeInfo& node) {
  utsname host{};
  ::uname(&host);
  fmt::print("\nMachine: {}, {} cores, {} MiB, Linux {}\n",
             proc_field(read_file("/proc/cpuinfo").value_or(""), "model name"),
             std::thread::hardware_concurrency(), node.memory_mib, host.release);
  fmt::print("Isolation: {}, {}\n\n", describe(node.isolation), node.vmm_version);
}

void print_report(const Plan& plan, const Results& results) {
  print_table(
      {{"Figure", "API, p50 ms", "Floor, p50 ms", "API against floor", "Target", "Server CPU ms", "Samples"},
       create_row(results.create),
       command_row(results.command),
       transfer_row("upload", plan.transfer_mib, results.upload),
       transfer_row("download", plan.transfer_mib, results.download)});

  print_table({{"CPU for a create, outside the VMM", "p50 ms", "Target"},
               {"server", spread(results.server_cpu_per_create),
                verdict(median_ms(results.server_cpu_per_create) <= kMostCreateCpuMs,
                        fmt::format("at most {} ms", kMostCreateCpuMs))},
               {"of which the VMM's driver, as in the floor", spread(results.driver_cpu_per_create), ""},
               {"launcher", spread(results.launcher_cpu_per_create), ""}});

  const double growth = results.after_large_transfer.peak_rss_mib - results.after_transfers.peak_rss_mib;
  print_table({{"Memory, MiB", "Server, RSS", "With the launcher, RSS", "The same, PSS", "Target"},
               idle_row("idle, just started", results.idle_at_start),
               idle_row("idle, after this run", results.idle_at_end),
               peak_row(plan.transfer_mib, results.after_transfers, ""),
               peak_row(plan.large_mib, results.after_large_transfer,
                        verdict(growth <= kMostTransferGrowthMib,
                                fmt::format("flat, at most {} above that", kMostTransferGrowthMib)))});

  fmt::print(
      "The floor is the same jailed VMM and agent, driven with no server. Its create leaves out copying\n"
      "the disk, giving the gateway a policy, and setting the guest's clock and entropy. One request runs\n"
      "at a time, in turns with the floor. Server CPU is per sample and includes the launcher; for a create\n"
      "it also covers the delete.\n\n");
}

}  // namespace airlock::bench
