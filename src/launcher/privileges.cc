#include "launcher/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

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

}  // namespace airlock::launcher
