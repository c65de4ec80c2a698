// The host settings that Firecracker's guide to production hosts asks for. They hold for QEMU as well.
#include <fmt/format.h>

#include "base/text.h"
#include "cli/host/doctor_checks.h"

namespace airlock::cli {
namespace {

using enum Finding::Verdict;

std::string setting(const Path& file) { return std::string{trim(read_file(file).value_or(""))}; }

Finding check_smt(const Path& root) {
  if (setting(root / "sys/devices/system/cpu/smt/active") != "1")
    return {"smt", kOk, "no two guests share a core"};
  return {"smt", kWarning, "hyper-threading is on, so a guest can watch another that shares its core",
          "boot with nosmt"};
}

Finding check_ksm(const Path& root) {
  if (setting(root / "sys/kernel/mm/ksm/run") != "1") return {"ksm", kOk, "equal pages are not merged"};
  return {"ksm", kWarning, "equal pages are merged, which can tell one guest what another holds",
          "echo 2 | sudo tee /sys/kernel/mm/ksm/run, and disable ksmtuned"};
}

Finding check_swap(const Path& root) {
  if (!setting(root / "proc/swaps").contains('\n')) return {"swap", kOk, "there is none"};
  return {"swap", kWarning, "swap is on, so what guests send through the server can be left on a disk",
          "sudo swapoff -a, or encrypt the swap"};
}

Finding check_cgroup_version(const Path& root) {
  if (file_exists(root / "sys/fs/cgroup/cgroup.controllers")) return {"cgroup-version", kOk, "v2"};
  return {"cgroup-version", kWarning, "v1, on which snapshots restore slowly",
          "boot with systemd.unified_cgroup_hierarchy=1"};
}

Finding check_mitigations(const Path& root) {
  const Path directory = root / "sys/devices/system/cpu/vulnerabilities";
  auto flaws = list_directory(directory).value_or(std::vector<std::string>{});
  if (flaws.empty())
    return {"mitigations", kWarning, "this kernel does not report CPU flaws", "update the kernel"};
  std::erase_if(flaws,
                [&](const std::string& flaw) { return !setting(directory / flaw).contains("Vulnerable"); });
  if (flaws.empty()) return {"mitigations", kOk, "the kernel reports no unmitigated CPU flaw"};
  return {"mitigations", kWarning,
          fmt::format("a guest may read other memory through {}", fmt::join(flaws, ", ")),
          "update the microcode and the kernel, and boot without mitigations=off"};
}

}  // namespace

std::vector<Finding> check_guidance(const Path& root) {
  return {check_smt(root), check_ksm(root), check_swap(root), check_cgroup_version(root),
          check_mitigations(root)};
}

}  // namespace airlock::cli
