#include "base/fd.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace airlock {

void Fd::reset(int raw) {
  if (raw_ >= 0) ::close(raw_);
  raw_ = raw;
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_error("make a pipe");
  return Pipe{.read = Fd{ends[0]}, .write = Fd{ends[1]}};
}

Result<std::pair<Fd, Fd>> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) < 0)
    return errno_error("make a socket pair");
  return std::pair{Fd{ends[0]}, Fd{ends[1]}};
}

Result<Fd> duplicate(int fd) {
  Fd copy{::fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (!copy) return errno_error("duplicate a descriptor");
  return copy;
}

Result<size_t> read_some(const Fd& fd, std::span<char> buffer) {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd.get(), buffer.data(), buffer.size()));
  if (count < 0) return errno_error("read");
  return static_cast<size_t>(count);
}

Result<> write_all(const Fd& fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd.get(), data.data(), data.size()));
    if (count < 0) return errno_error("write");
    data.remove_prefix(static_cast<size_t>(count));
  }
  return {};
}

}  // namespace airlock
