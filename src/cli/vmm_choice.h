// Which VMMs this machine has, of those that the options permit.
#pragma once

#include <string>
#include <vector>

#include "cli/host_commands.h"
#include "launcher/service.h"
#include "vmm/firecracker/firecracker.h"

namespace airlock::cli {

struct VmmChoice {
  std::vector<vmm::Driver> drivers;      // Strongest first; never empty. None is known to run yet.
  std::vector<std::string> passed_over;  // Why each stronger level is not among them.
  launcher::Settings programs;
};

// Installs the VMMs under the data directory. What the options name is had or is an error; only `auto`
// settles for less. Needs root.
Result<VmmChoice> choose_vmms(const HostOptions& options);

// In --firecracker DIR, or else on PATH, or else where setup fetches it to. kNotFound if it is in none.
Result<vmm::FirecrackerPrograms> find_firecracker(const HostOptions& options);

inline Path fetched_firecracker(const HostOptions& options) { return options.data_dir / "firecracker"; }

}  // namespace airlock::cli
