#include <unistd.h>

#include "cli/data_dir.h"
#include "cli/host.h"
#include "cli/host_commands.h"
#include "cli/vmm_choice.h"
#include "vmm/firecracker/release.h"
#include "vmm/kvm.h"

namespace airlock::cli {
namespace {

// The check for KVM is the cheap one. If no guest then boots on it, a few megabytes were fetched in vain.
bool wants_firecracker(const HostOptions& options) {
  if (options.vmm == "qemu" || options.firecracker || find_firecracker(options)) return false;
  return options.vmm == "firecracker" || vmm::check_kvm();
}

Result<> get_firecracker(const HostOptions& options) {
  TRY(make_data_dir(options.data_dir));
  print_progress(fmt::format("Fetching Firecracker {}", vmm::kFirecrackerRelease));
  const std::string releases = options.firecracker_releases.value_or(std::string{vmm::kFirecrackerReleases});
  auto fetched = vmm::fetch_firecracker(releases, fetched_firecracker(options));
  // Being offline leaves QEMU. A download that is not what it should be is never passed over.
  if (fetched || options.vmm == "firecracker" || fetched.error().code == Code::kInvalid) return fetched;
  print_progress(fetched.error().message);
  return {};
}

}  // namespace

Result<> setup(const HostOptions& options) {
  if (::geteuid() == 0 && wants_firecracker(options)) TRY(get_firecracker(options));
  const auto host = Host::prepare(options, print_progress);
  if (!host && host.error().code == Code::kAlreadyExists) {
    print_progress("Nothing more to do: " + host.error().message);
    return {};
  }
  if (!host) return Failure{host.error()};
  print_progress("Checking that a guest runs (the first time, it has to boot)");
  TRY(const NodeInfo info, (*host)->probe());
  for (const std::string& reason : (*host)->passed_over()) print_progress(reason);
  print_progress(fmt::format("Ready. Isolation: {}, {}", describe(info.isolation), info.vmm_version));
  return {};
}

}  // namespace airlock::cli
