#include "cli/vmm_choice.h"

#include "base/child.h"
#include "vmm/kvm.h"
#include "vmm/qemu/qemu.h"

namespace airlock::cli {
namespace {

Path installations(const HostOptions& options) {
  return std::filesystem::canonical(options.data_dir) / "vmm";
}

Result<> add_firecracker(const HostOptions& options, VmmChoice& choice) {
  TRY(const auto programs, find_firecracker(options));
  TRY(const auto installed,
      vmm::install_firecracker(installations(options), programs, options.allow_unfiltered_vmm));
  if (const auto kvm = vmm::check_kvm(); !kvm) {
    if (options.vmm == "firecracker") return while_doing("Firecracker needs KVM", kvm.error());
    return {};
  }
  TRY(vmm::Driver driver, vmm::firecracker_driver(installed, options.rates));
  choice.drivers.push_back(std::move(driver));
  choice.programs.firecracker = installed.directory;
  return {};
}

Result<> add_qemu(const HostOptions& options, VmmChoice& choice) {
  TRY(const auto installed, vmm::install_qemu(installations(options)));
  for (const Isolation level : {Isolation::kQemuKvm, Isolation::kQemuEmulated}) {
    if (level == Isolation::kQemuKvm && !vmm::check_kvm()) continue;
    TRY(vmm::Driver driver, vmm::qemu_driver(installed, level, options.rates));
    choice.drivers.push_back(std::move(driver));
  }
  choice.programs.qemu = installed.directory;
  return {};
}

}  // namespace

Result<vmm::FirecrackerPrograms> find_firecracker(const HostOptions& options) {
  if (options.firecracker) return vmm::FirecrackerPrograms::in(*options.firecracker);
  const auto firecracker = find_program("firecracker");
  const auto jailer = find_program("jailer");
  if (firecracker && jailer) return vmm::FirecrackerPrograms{.firecracker = *firecracker, .jailer = *jailer};
  if (auto fetched = vmm::FirecrackerPrograms::in(fetched_firecracker(options))) return fetched;
  return fail(Code::kNotFound, "{} is not installed; run sudo airlock setup, or pass --firecracker DIR",
              firecracker ? "Firecracker's jailer" : "Firecracker");
}

Result<VmmChoice> choose_vmms(const HostOptions& options) {
  VmmChoice choice;
  const auto kvm = vmm::check_kvm();
  if (!kvm) choice.passed_over.push_back("KVM is not available: " + kvm.error().message);

  if (options.vmm != "qemu") {
    const auto added = add_firecracker(options, choice);
    if (!added && (options.vmm == "firecracker" || options.firecracker)) return Failure{added.error()};
    if (!added && kvm) choice.passed_over.push_back(added.error().message);
  }
  if (options.vmm != "firecracker") {
    const auto added = add_qemu(options, choice);
    if (!added && choice.drivers.empty()) return Failure{added.error()};
  }
  return choice;
}

}  // namespace airlock::cli
