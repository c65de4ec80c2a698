#include "launcher/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <memory>

namespace airlock::launcher {

Result<> limit_privileges(uint64_t keep) {
  if (::setgroups(0, nullptr) < 0) return errno_error("leave the supplementary groups");
  for (int capability = 0; ::prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    if ((keep >> capability & 1U) != 0) continue;
    if (::prctl(PR_CAPBSET_DROP, capability) < 0) return errno_error("give up capability {}", capability);
  }
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return errno_error("set no_new_privs");
  return {};
}

Result<> drop_privileges(uid_t uid) {
  TRY(limit_privileges());
  if (::setresgid(uid, uid, uid) < 0 || ::setresuid(uid, uid, uid) < 0)
    return errno_error("become uid {}", uid);
  // The change of uid leaves the inheritable set, and under some securebits the others too.
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (::syscall(SYS_capset, &header, none.data()) < 0) return errno_error("clear the capabilities");
  return {};
}

Result<> forbid_typing() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter{seccomp_init(SCMP_ACT_ALLOW),
                                                                 &seccomp_release};
  int status = 0;
  for (const scmp_datum_t request : {TIOCSTI, TIOCLINUX}) {
    // The kernel ignores the upper half of a request.
    const scmp_arg_cmp typing{.arg = 1, .op = SCMP_CMP_MASKED_EQ, .datum_a = 0xFFFF'FFFF, .datum_b = request};
    if (status == 0)
      status = seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1, &typing);
  }
  if (status == 0) status = seccomp_load(filter.get());
  return status == 0 ? Result<>{} : system_failure(-status, "load the server's seccomp filter");
}

}  // namespace airlock::launcher
