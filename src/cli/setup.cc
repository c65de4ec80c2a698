#include "cli/host.h"
#include "cli/host_commands.h"

namespace airlock::cli {

Result<> setup(const HostOptions& options) {
  const auto host = Host::prepare(options, Host::Purpose::kSetUp, print_progress);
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
