#include "cli/host/doctor_checks.h"

#include <sys/statvfs.h>

#include "base/child.h"
#include "base/text.h"
#include "image/images.h"
#include "launcher/cgroup.h"
#include "vmm/kvm.h"
#include "vmm/qemu/qemu.h"

namespace airlock::cli {
namespace {

using enum Finding::Verdict;

Finding check_kernel(const Path& root) {
  const std::string release{trim(read_file(root / "proc/sys/kernel/osrelease").value_or(""))};
  const auto parts = split(release, '.');
  const std::pair version{parse_number<int>(parts.front()).value_or(0),
                          parts.size() > 1 ? parse_number<int>(split(parts[1], '-').front()).value_or(0) : 0};
  if (version >= std::pair{5, 12}) return {"kernel", kOk, "Linux " + release};
  return {"kernel", kError, fmt::format("Linux {} lacks the mount calls that jails use", release),
          "boot Linux 5.12 or later"};
}

Finding check_cgroups(const Path& root) {
  const auto parents = launcher::CgroupParents::find(root / "sys/fs/cgroup", root / "proc/self/cgroup");
  if (parents)
    return {"cgroups", kOk, fmt::format("v{}, with cpu, memory and pids", parents->unified() ? 2 : 1)};
  return {"cgroups", kError, parents.error().message,
          "boot with systemd.unified_cgroup_hierarchy=1 and without cgroup_disable; a container must be "
          "privileged"};
}

Finding check_tun(const Path& root) {
  if (file_exists(root / "dev/net/tun")) return {"tun", kOk, "/dev/net/tun is there"};
  return {"tun", kError, "there is no /dev/net/tun",
          "sudo modprobe tun; a container needs --device /dev/net/tun"};
}

Finding check_kvm(const Path& root) {
  const auto kvm = vmm::check_kvm(root);
  if (kvm) return {"kvm", kOk, "/dev/kvm is there; only a boot shows whether it works"};
  return {
      "kvm", kWarning, kvm.error().message + ", so guests are emulated",
      "turn on virtualization in the firmware (in a VM, nested virtualization), then sudo modprobe kvm_intel "
      "or kvm_amd"};
}

Finding check_program(std::string_view name, std::string_view package) {
  if (const auto path = find_program(name)) return {std::string{name}, kOk, *path};
  return {std::string{name}, kError, "not installed", fmt::format("sudo apt-get install {}", package)};
}

Finding check_space(Path directory) {
  constexpr uint64_t kComfortable = 5 * kGiB;
  struct statvfs disk{};
  directory = std::filesystem::absolute(directory);
  while (::statvfs(directory.c_str(), &disk) < 0 && directory.has_relative_path())
    directory = directory.parent_path();
  const std::string free =
      fmt::format("{} GiB free in {}", disk.f_bavail * disk.f_frsize / kGiB, directory.native());
  if ((disk.f_flag & ST_NOEXEC) != 0) {
    return {"disk", kError, directory.native() + " is mounted noexec", "choose another --data-dir"};
  }
  if (disk.f_bavail * disk.f_frsize >= kComfortable) return {"disk", kOk, free};
  return {"disk", kWarning, free, "free 5 GiB there, or choose another --data-dir"};
}

}  // namespace

Finding judge_tproxy(const Result<>& diverted) {
  if (diverted) return {"tproxy", kOk, "nftables can divert a sandbox's traffic to its gateway"};
  return {"tproxy", kWarning, "no sandbox can have a network policy: " + diverted.error().message,
          "sudo modprobe nft_tproxy, on the host if this is a container; or boot a kernel with "
          "CONFIG_NFT_TPROXY"};
}

std::vector<Finding> check_requirements(const Path& root, const Path& data_dir) {
  std::vector findings{check_kernel(root), check_cgroups(root), check_tun(root), check_kvm(root),
                       check_program(vmm::kQemuProgram, "qemu-system-x86")};
  for (const auto& program : image::host_programs())
    findings.push_back(check_program(program.name, program.debian_package));
  findings.push_back(check_space(data_dir));
  return findings;
}

}  // namespace airlock::cli
