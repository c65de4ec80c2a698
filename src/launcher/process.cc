#include "launcher/process.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "launcher/privileges.h"
#include "launcher/protocol.h"

namespace airlock::launcher {

Path path_of(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

Result<Process> Process::hold(pid_t pid, Fd pidfd) {
  Process process{.pidfd = std::move(pidfd)};
  TRY(process.directory, open_file(fmt::format("/proc/{}", pid), O_PATH | O_DIRECTORY));
  // Still there after the directory was opened, so the directory is its own.
  if (::syscall(SYS_pidfd_send_signal, process.pidfd.get(), 0, nullptr, 0) < 0) {
    return fail(Code::kNotFound, "the process has ended");
  }
  return process;
}

bool Process::has_ended() const {
  pollfd ended{.fd = pidfd.get(), .events = POLLIN};
  return ::poll(&ended, 1, 0) > 0;
}

bool Process::runs_as(uid_t uid) const {
  struct stat status{};
  return ::fstat(directory.get(), &status) == 0 && status.st_uid == uid;
}

void Process::kill() const { ::syscall(SYS_pidfd_send_signal, pidfd.get(), SIGKILL, nullptr, 0); }

std::optional<siginfo_t> Process::end() const {
  kill();
  pollfd ended{.fd = pidfd.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&ended, 1, -1));
  siginfo_t status{};
  if (::waitid(P_PIDFD, pidfd.get(), &status, WEXITED) < 0) return std::nullopt;
  return status;
}

Result<Fd> Process::open(const char* name, int flags) const {
  Fd file{::openat(directory.get(), name, flags | O_CLOEXEC)};
  if (!file) return errno_error("open the VMM's {}", name);
  return file;
}

Result<Fd> Process::find(const char* path, mode_t type, uid_t owner) const {
  TRY(const Fd root, open("root", O_PATH | O_DIRECTORY));
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  Fd found{static_cast<int>(::syscall(SYS_openat2, root.get(), path, &how, sizeof how))};
  if (!found) return errno_error("find the VMM's {}", path);
  struct stat status{};
  if (::fstat(found.get(), &status) < 0) return errno_error("examine the VMM's {}", path);
  if ((status.st_mode & S_IFMT) != type || status.st_uid != owner) {
    return fail(Code::kInvalid, "the VMM has replaced its {}", path);
  }
  return found;
}

Result<Fd> Process::open_console() const {
  TRY(const Fd output, open("fd/1", O_PATH));
  struct statfs where{};
  if (::fstatfs(output.get(), &where) < 0 || where.f_type != PIPEFS_MAGIC) {
    return fail(Code::kInvalid, "the VMM has replaced its standard output");
  }
  return open_file(path_of(output), O_RDONLY | O_NONBLOCK);
}

Result<std::vector<Fd>> Process::open_insides(uid_t uid) const {
  std::vector<Fd> files(kInsideCount);
  TRY(const Fd state, find("/vm/state", S_IFREG, uid));
  TRY(const Fd memory, find("/vm/memory", S_IFREG, kServerUid));
  // O_NONBLOCK, or a lease that the VMM holds on its file would hold up the launcher.
  TRY(files[kStateFile], open_file(path_of(state), O_RDWR | O_NONBLOCK));
  TRY(files[kMemoryFile], open_file(path_of(memory), O_RDONLY | O_NONBLOCK));
  TRY(files[kAddressSpace], open("mem", O_RDWR));
  TRY(files[kPageMap], open("pagemap", O_RDONLY));
  TRY(files[kMappings], open("maps", O_RDONLY));
  TRY(files[kUsage], open("stat", O_RDONLY));
  return files;
}

}  // namespace airlock::launcher
