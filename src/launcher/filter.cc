#include "launcher/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/files.h"
#include "base/text.h"
#include "launcher/process.h"

namespace airlock::launcher {

Result<> Filter::add(uint32_t action, std::string_view calls, Conditions when) {
  for (const std::string_view name : split(calls, ' ')) {
    const int number = seccomp_syscall_resolve_name(std::string{name}.c_str());
    const int status = seccomp_rule_add_array(rules_.get(), action, number, when.size(), when.begin());
    if (status != 0) return system_failure(-status, fmt::format("add a seccomp rule for {}", name));
  }
  return {};
}

Result<std::string> Filter::compile() const {
  const Fd program{::memfd_create("filter", MFD_CLOEXEC)};
  if (!program) return errno_error("make room for the seccomp filter");
  if (const int status = seccomp_export_bpf(rules_.get(), program.get()); status != 0) {
    return system_failure(-status, "compile the seccomp filter");
  }
  return read_file(path_of(program));
}

Result<> load_filter(std::string program) {
  const sock_fprog filter{.len = static_cast<unsigned short>(program.size() / sizeof(sock_filter)),
                          .filter = reinterpret_cast<sock_filter*>(program.data())};
  if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
    return errno_error("load the seccomp filter");
  return {};
}

}  // namespace airlock::launcher
