#include "guest/machine.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/files.h"
#include "base/text.h"

namespace airlock::guest {
namespace {

utsname system_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

bool is_hostname(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && name.size() < sizeof utsname::nodename && std::ranges::all_of(name, allowed);
}

// In place, and truncated last: that needs no free block, and does not make ext4 flush the file.
Result<> overwrite(const Path& path, std::string_view content) {
  TRY(const Fd file, open_file(path, O_WRONLY | O_CREAT | O_NONBLOCK, 0644));
  TRY(write_all(file, content));
  if (::ftruncate(file.get(), static_cast<off_t>(content.size())) < 0) return errno_error("truncate");
  return {};
}

}  // namespace

std::string kernel_release() { return system_names().release; }

std::string hosts_with_name(std::string_view hosts, std::string_view name) {
  constexpr std::string_view kOwnLine = "127.0.1.1\t";
  if (trim(hosts).empty()) hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
  if (hosts.ends_with('\n')) hosts.remove_suffix(1);
  std::string updated;
  for (const std::string_view line : split(hosts, '\n')) {
    if (!line.starts_with(kOwnLine)) updated.append(line).push_back('\n');
  }
  return fmt::format("{}{}{}\n", updated, kOwnLine, name);
}

Result<> set_hostname(std::string_view name) {
  if (!is_hostname(name)) return fail(Code::kInvalid, "{} is not a host name", name);
  if (name == system_names().nodename) return {};
  if (::sethostname(name.data(), name.size()) < 0) return errno_error("set the host name");

  // A sandbox whose disk is full must still wake.
  const auto hosts = read_file("/etc/hosts");
  if (hosts || hosts.error().code == Code::kNotFound) {
    std::ignore = overwrite("/etc/hosts", hosts_with_name(hosts.value_or(""), name));
  }
  std::ignore = overwrite("/etc/hostname", fmt::format("{}\n", name));
  return {};
}

Result<> set_clock(int64_t nanoseconds) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  const timespec time{.tv_sec = nanoseconds / kPerSecond, .tv_nsec = nanoseconds % kPerSecond};
  if (::clock_settime(CLOCK_REALTIME, &time) < 0) return errno_error("set the clock");
  return {};
}

Result<> reseed(std::string_view entropy) {
  struct {
    int bits;
    int size;
    std::array<char, 512> bytes;
  } pool{};
  if (entropy.size() < 32 || entropy.size() > pool.bytes.size()) {
    return fail(Code::kInvalid, "entropy must be 32 to {} bytes", pool.bytes.size());
  }
  pool.size = static_cast<int>(entropy.copy(pool.bytes.data(), pool.bytes.size()));
  pool.bits = pool.size * 8;
  TRY(const Fd device, open_file("/dev/urandom", O_RDONLY));
  if (::ioctl(device.get(), RNDADDENTROPY, &pool) < 0 || ::ioctl(device.get(), RNDRESEEDCRNG) < 0) {
    return errno_error("reseed the kernel's generator");
  }
  return {};
}

}  // namespace airlock::guest
