// The `airlock serve` under test, and what it and its launcher use.
#pragma once

#include <string>
#include <vector>

#include "base/child.h"
#include "cli/host/host_commands.h"
#include "model/ids.h"
#include "model/resources.h"

namespace airlock::bench {

// The server keeps a pool of this size alone, so that creates of the default size are restores.
inline constexpr Resources kPooledResources{.vcpu = 2, .memory_mib = 1024, .disk_mib = 10'000};
inline constexpr int kPoolCount = 2;

struct CpuTime {
  Duration total() const { return server + launcher; }

  Duration server{};
  Duration launcher{};
};

// Of the server and its launcher together, but for the first.
struct Memory {
  double server_rss_mib = 0;
  double rss_mib = 0;
  double pss_mib = 0;
  double peak_rss_mib = 0;  // Since the last reset_peak().
};

// Measures still work after this process has dropped its privileges. They leave out the VMMs.
class ServerProcess {
 public:
  // As root. Returns once the server is healthy.
  static Result<ServerProcess> start(const Path& program, const cli::HostOptions& options);

  ServerProcess(ServerProcess&&) = default;
  ~ServerProcess();  // Stops it gently.

  const std::string& url() const { return url_; }
  const std::string& api_key() const { return api_key_; }

  Result<CpuTime> cpu_time() const;
  Result<Memory> memory() const;
  Result<> reset_peak() const;

  // The rest of the line, where the server's log last has `words`.
  std::optional<std::string> logged_after(std::string_view words) const;

 private:
  struct Watched {
    pid_t pid = 0;
    Fd rollup;
    Fd status;
    Fd clear_refs;
  };

  explicit ServerProcess(Child child) : child_{std::move(child)} {}
  Result<> wait_until_healthy(const Path& data_dir);
  Result<> watch(pid_t pid);

  Child child_;
  Fd log_;
  std::string url_;
  std::string api_key_;
  std::vector<Watched> watched_;
};

Result<Duration> cpu_time_of(pid_t pid);

struct VmmMemory {
  double own_mib = 0;     // Anonymous: the VMM's heap, and the guest's pages that differ from the base.
  double shared_mib = 0;  // Of files: the base and the program.
};

Result<VmmMemory> memory_of_vmm(SandboxId sandbox);

// What follows "`name`:" in one of /proc's tables.
std::string_view proc_field(std::string_view table, std::string_view name);

}  // namespace airlock::bench
