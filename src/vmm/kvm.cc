#include "vmm/kvm.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::vmm {

Result<> check_kvm(const Path& root) {
  if (!file_exists(root / "dev/kvm")) return fail(Code::kUnsupported, "there is no /dev/kvm");
  // Some clouds give their VMs a /dev/kvm on which an ordinary kernel spins for ever.
  TRY(const std::string cpu, describe_host_cpu(root));
  const auto words = split(cpu, ' ');
  if (std::ranges::count(words, "vmx") + std::ranges::count(words, "svm") == 0) {
    return fail(Code::kUnsupported, "the CPU offers neither VT-x nor AMD-V");
  }
  return {};
}

Result<std::string> describe_host_cpu(const Path& root) {
  TRY(const std::string text, read_file(root / "proc/cpuinfo"));
  std::string description;
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty()) break;  // The first processor speaks for all.
    const std::string_view key = trim(line.substr(0, line.find(':')));
    const std::string_view value = trim(line.substr(line.find(':') + 1));
    if (key == "vendor_id" || key == "model") description += fmt::format("{}:{} ", key, value);
    if (key == "cpu family") description += fmt::format("family:{} ", value);
    if (key == "flags") description += fmt::format("{} ", value);
  }
  return std::string{trim(description)};
}

}  // namespace airlock::vmm
