#include "base/sealed_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace airlock {

Result<Fd> make_sealed_file(const char* name, std::string_view content, mode_t mode) {
  // Linux 6.3 and later may insist on being told which files can be run. Earlier ones refuse both flags.
  constexpr unsigned kNeverRun = 0x8;  // MFD_NOEXEC_SEAL
  constexpr unsigned kRun = 0x10;      // MFD_EXEC
  constexpr unsigned kFlags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  Fd file{::memfd_create(name, kFlags | ((mode & S_IXUSR) != 0 ? kRun : kNeverRun))};
  if (!file && errno == EINVAL) file.reset(::memfd_create(name, kFlags));
  if (!file) return errno_error("make room in memory for {}", name);
  TRY(write_all(file, content));
  if (::fchmod(file.get(), mode) < 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0) {
    return errno_error("seal {}", name);
  }
  return file;
}

}  // namespace airlock
