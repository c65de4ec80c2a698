#include "cli/host/halt.h"

#include <unistd.h>

#include "base/crypto.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/data_lock.h"
#include "launcher/watchdog.h"

namespace airlock::cli {

Result<> halt(const Path& data_dir) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "ending jails needs root; run this with sudo");
  if (!file_exists(data_dir)) return fail(Code::kNotFound, "there is no {}", data_dir.native());
  TRY(const Path real, make_data_dir(data_dir));
  TRY(const Fd lock, lock_data_dir(real, print_progress));
  TRY(const size_t count, launcher::halt(sha256(real.native())));
  print_progress(fmt::format("Ended {} VM{} of {}", count, count == 1 ? "" : "s", real.native()));
  return {};
}

}  // namespace airlock::cli
