#include "bench/floor/server_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "base/loop.h"
#include "base/text.h"
#include "cli/data_dir.h"
#include "http/client.h"
#include "http/url.h"

namespace airlock::bench {
namespace {

Task<Result<int>> health_status(std::string url) {
  SystemClock clock;
  CO_TRY(const http::Url server, http::parse_url(url));
  CO_TRY(http::Client client, co_await http::Client::connect(clock, server.endpoint, 1min));
  CO_TRY(const http::Response reply, co_await client.fetch({.target = "/health"}, kMiB));
  co_return reply.status;
}

Result<double> read_mib(const Fd& file, std::string_view name) {
  std::string table(16 * kKiB, '\0');
  if (::pread(file.get(), table.data(), table.size(), 0) < 0)
    return errno_error("read the server's {}", name);
  const auto kib = parse_number<uint64_t>(split(proc_field(table, name), ' ').front());
  if (!kib) return fail(Code::kInternal, "the server has no {}", name);
  return static_cast<double>(*kib) / 1024;
}

}  // namespace

Result<Duration> cpu_time_of(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &used) < 0) {
    return fail(Code::kUnavailable, "the server has ended");
  }
  return std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
}

Result<ServerProcess> ServerProcess::start(const Path& program, const cli::HostOptions& options) {
  const Path log = options.data_dir.native() + ".log";
  TRY(const Fd log_file, open_file(log, O_WRONLY | O_CREAT | O_TRUNC));
  Command serve{.argv = {program, "serve", "--data-dir", options.data_dir, "--listen", "127.0.0.1:0", "--vmm",
                         options.vmm},
                .errors = log_file.get()};
  const std::string pool = fmt::format("base:{}x{}x{}={}", kPooledResources.vcpu, kPooledResources.memory_mib,
                                       kPooledResources.disk_mib, kPoolCount);
  serve.argv.insert(serve.argv.end(), {"--verbose", "--pool", "0", "--pool", pool, "--memory-overcommit",
                                       "100", "--disk-overcommit", "1000"});
  if (options.firecracker) serve.argv.insert(serve.argv.end(), {"--firecracker", *options.firecracker});
  if (options.allow_unfiltered_vmm) serve.argv.emplace_back("--allow-unfiltered-firecracker");
  TRY(Child child, Child::start(serve));

  ServerProcess server{std::move(child)};
  if (const auto healthy = server.wait_until_healthy(options.data_dir); !healthy) {
    return fail(Code::kUnavailable, "{}\n{}", healthy.error().message, read_file(log).value_or(""));
  }
  TRY(server.log_, open_file(log, O_RDONLY));
  TRY(server.api_key_, cli::read_api_key(options.data_dir));

  const pid_t pid = server.child_.pid();
  TRY(const std::string children, read_file(fmt::format("/proc/{0}/task/{0}/children", pid)));
  const auto launcher = parse_number<pid_t>(trim(children));
  if (!launcher) return fail(Code::kInternal, "the server's one child should be its launcher: {}", children);
  TRY(server.watch(pid));
  TRY(server.watch(*launcher));
  return server;
}

ServerProcess::~ServerProcess() {
  if (child_.pidfd() && child_.signal(SIGTERM)) std::ignore = child_.wait(1min);
}

Result<> ServerProcess::wait_until_healthy(const Path& data_dir) {
  constexpr Duration kInterval = 100ms;
  constexpr Duration kLimit = 10min;
  Loop loop;
  for (Duration waited{}; waited < kLimit; waited += kInterval) {
    if (const auto ended = child_.wait(kInterval))
      return fail(Code::kUnavailable, "the server {}", ended->text());
    const cli::ServerAddress address = cli::find_server(data_dir);
    url_ = address.url;
    if (address.running && loop.run(health_status(url_)).value_or(0) == 200) return {};
  }
  return timed_out("start the server", kLimit);
}

// /proc checks permissions at the open.
Result<> ServerProcess::watch(pid_t pid) {
  const Path proc = fmt::format("/proc/{}", pid);
  Watched watched{.pid = pid};
  TRY(watched.rollup, open_file(proc / "smaps_rollup", O_RDONLY));
  TRY(watched.status, open_file(proc / "status", O_RDONLY));
  TRY(watched.clear_refs, open_file(proc / "clear_refs", O_WRONLY));
  watched_.push_back(std::move(watched));
  return {};
}

Result<CpuTime> ServerProcess::cpu_time() const {
  CpuTime used;
  TRY(used.server, cpu_time_of(watched_.front().pid));
  TRY(used.launcher, cpu_time_of(watched_.back().pid));
  return used;
}

Result<Memory> ServerProcess::memory() const {
  Memory total;
  for (const Watched& process : watched_) {
    TRY(const double rss, read_mib(process.rollup, "Rss"));
    TRY(const double pss, read_mib(process.rollup, "Pss"));
    TRY(const double peak, read_mib(process.status, "VmHWM"));
    if (&process == &watched_.front()) total.server_rss_mib = rss;
    total.rss_mib += rss;
    total.pss_mib += pss;
    total.peak_rss_mib += peak;
  }
  return total;
}

Result<> ServerProcess::reset_peak() const {
  constexpr std::string_view kResetPeakRss = "5";
  for (const Watched& process : watched_) TRY(write_all(process.clear_refs, kResetPeakRss));
  return {};
}

std::optional<std::string> ServerProcess::logged_after(std::string_view words) const {
  std::string tail(16 * kKiB, '\0');
  const off_t from = std::max<off_t>(::lseek(log_.get(), 0, SEEK_END) - std::ssize(tail), 0);
  tail.resize(std::max<ssize_t>(::pread(log_.get(), tail.data(), tail.size(), from), 0));
  const size_t found = tail.rfind(words);
  if (found == std::string::npos) return std::nullopt;
  return std::string{split(std::string_view{tail}.substr(found + words.size()), '\n').front()};
}

Result<VmmMemory> memory_of_vmm(SandboxId sandbox) {
  TRY(const auto names, list_directory("/proc"));
  for (const std::string& name : names) {
    const Path process = Path{"/proc"} / name;
    if (!read_file(process / "cgroup").value_or("").contains(sandbox.text())) continue;
    if (read_file(process / "cmdline").value_or("").starts_with("airlock-gateway")) continue;
    TRY(const Fd status, open_file(process / "status", O_RDONLY));
    VmmMemory memory;
    TRY(memory.own_mib, read_mib(status, "RssAnon"));
    TRY(memory.shared_mib, read_mib(status, "RssFile"));
    return memory;
  }
  return fail(Code::kNotFound, "{} has no VMM", sandbox.text());
}

std::string_view proc_field(std::string_view table, std::string_view name) {
  for (const std::string_view line : split(table, '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && trim(line.substr(0, colon)) == name) {
      return trim(line.substr(colon + 1));
    }
  }
  return {};
}

}  // namespace airlock::bench
