// Which VMMs this machine has, of those that the options permit.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/host/host_commands.h"
#include "launcher/service.h"
#include "vmm/firecracker/firecracker.h"

namespace airlock::cli {

struct VmmChoice {
  std::vector<vmm::Driver> drivers;      // Strongest first; never empty. None is known to run yet.
  std::vector<std::string> passed_over;  // Why each stronger level is not among them.
  launcher::Settings programs;
};

// `vmms` is the data directory's "vmm".

// Installs the VMMs in `vmms`. What the options name is had or is an error; only `auto` settles for less.
Result<VmmChoice> choose_vmms(const HostOptions& options, const Path& vmms);

// In --firecracker DIR, or else on PATH, or else where it was fetched to. kNotFound if it is in none.
Result<vmm::FirecrackerPrograms> find_firecracker(const HostOptions& options, const Path& vmms);

// If it is missing, and was asked for or could be used. Being offline is an error only if it was asked for.
Result<> fetch_firecracker_if_wanted(const HostOptions& options, const Path& vmms,
                                     const std::function<void(std::string_view)>& progress);

}  // namespace airlock::cli
