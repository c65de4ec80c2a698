#include "vmm/kvm.h"

#include "base/text.h"

namespace airlock::vmm {

Result<> check_kvm(const Path& root) {
  if (!file_exists(root / "dev/kvm")) return fail(Code::kUnsupported, "there is no /dev/kvm");
  // Some clouds give their VMs a /dev/kvm on which an ordinary kernel spins for ever.
  TRY(const std::string cpu, describe_host_cpu(root));
  if (!cpu.contains(" vmx ") && !cpu.contains(" svm ")) {
    return fail(Code::kUnsupported, "the CPU offers neither VT-x nor AMD-V");
  }
  return {};
}

Result<std::string> describe_host_cpu(const Path& root) {
  TRY(const std::string text, read_file(root / "proc/cpuinfo"));
  std::string description;
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty()) break;  // The first processor speaks for all.
    for (const std::string_view key : {"vendor_id", "cpu family", "model", "stepping", "flags"}) {
      if (line.starts_with(key)) description += fmt::format("{} ", line);
    }
  }
  return description;
}

}  // namespace airlock::vmm
