#include "cli/host/vmm_choice.h"

#include "base/child.h"
#include "vmm/firecracker/release.h"
#include "vmm/kvm.h"
#include "vmm/qemu/qemu.h"

namespace airlock::cli {
namespace {

constexpr const char* kFetched = "release";

Result<> add_firecracker(const HostOptions& options, const Path& vmms, VmmChoice& choice) {
  TRY(const auto programs, find_firecracker(options, vmms));
  TRY(const auto installed, vmm::install_firecracker(vmms, programs, options.allow_unfiltered_vmm));
  if (const auto kvm = vmm::check_kvm(); !kvm) {
    if (options.vmm == "firecracker") return while_doing("Firecracker needs KVM", kvm.error());
    return {};
  }
  TRY(vmm::Driver driver, vmm::firecracker_driver(installed, options.rates));
  choice.drivers.push_back(std::move(driver));
  choice.programs.current.push_back(installed.build);
  return {};
}

Result<> add_qemu(const HostOptions& options, const Path& vmms, VmmChoice& choice) {
  TRY(const auto installed, vmm::install_qemu(vmms));
  for (const Isolation level : {Isolation::kQemuKvm, Isolation::kQemuEmulated}) {
    if (level == Isolation::kQemuKvm && !vmm::check_kvm()) continue;
    TRY(vmm::Driver driver, vmm::qemu_driver(installed, level, options.rates));
    choice.drivers.push_back(std::move(driver));
  }
  choice.programs.current.push_back(installed.build);
  return {};
}

}  // namespace

Result<vmm::FirecrackerPrograms> find_firecracker(const HostOptions& options, const Path& vmms) {
  if (options.firecracker) return vmm::FirecrackerPrograms::in(*options.firecracker);
  const auto firecracker = find_program("firecracker");
  const auto jailer = find_program("jailer");
  if (firecracker && jailer) return vmm::FirecrackerPrograms{.firecracker = *firecracker, .jailer = *jailer};
  if (auto fetched = vmm::FirecrackerPrograms::in(vmms / kFetched)) return fetched;
  return fail(Code::kNotFound, "{} is not installed; run sudo airlock setup, or pass --firecracker DIR",
              firecracker ? "Firecracker's jailer" : "Firecracker");
}

Result<> fetch_firecracker_if_wanted(const HostOptions& options, const Path& vmms,
                                     const std::function<void(std::string_view)>& progress) {
  const bool asked_for = options.vmm == "firecracker";
  if (options.vmm == "qemu" || options.firecracker || find_firecracker(options, vmms)) return {};
  if (!asked_for && !vmm::check_kvm()) return {};

  progress(fmt::format("Fetching Firecracker {}", vmm::kFirecrackerRelease));
  vmm::FirecrackerSource source;
  if (options.firecracker_releases) source.releases = *options.firecracker_releases;
  if (options.firecracker_sha256) source.sha256 = *options.firecracker_sha256;
  auto fetched = vmm::fetch_firecracker(source, vmms / kFetched);
  // A download that is not what it should be is never passed over.
  if (fetched || asked_for || fetched.error().code == Code::kInvalid) return fetched;
  progress(fetched.error().message);
  return {};
}

Result<VmmChoice> choose_vmms(const HostOptions& options, const Path& vmms) {
  VmmChoice choice{.programs = {.builds = vmms}};
  const auto kvm = vmm::check_kvm();
  if (!kvm) choice.passed_over.push_back("KVM is not available: " + kvm.error().message);

  if (options.vmm != "qemu") {
    const auto added = add_firecracker(options, vmms, choice);
    if (!added && (options.vmm == "firecracker" || options.firecracker)) return Failure{added.error()};
    if (!added && kvm) choice.passed_over.push_back(added.error().message);
  }
  if (options.vmm != "firecracker") {
    const auto added = add_qemu(options, vmms, choice);
    if (!added && choice.drivers.empty()) return Failure{added.error()};
  }
  return choice;
}

}  // namespace airlock::cli
