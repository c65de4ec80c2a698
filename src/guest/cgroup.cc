#include "guest/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.h"

namespace airlock::guest {
namespace {

// For the agent's logs, threads and sockets, and for the kernel's own growth.
constexpr uint64_t kReservedMemory = 64 * kMiB;
constexpr uint64_t kTasksPerMiB = 2;

}  // namespace

Result<Path> make_workload_cgroup() {
  struct sysinfo memory{};
  if (::sysinfo(&memory) < 0) return errno_error("measure the memory");
  const uint64_t free = memory.freeram * memory.mem_unit;
  if (free < 2 * kReservedMemory) return fail(Code::kInvalid, "only {} MiB of memory are free", free / kMiB);

  const Path root = "/sys/fs/cgroup";
  Path group = root / "workloads";
  TRY(write_setting(root / "cgroup.subtree_control", "+cpu +memory +pids"));
  TRY(make_directory(group, 0755));
  TRY(write_setting(group / "memory.max", std::to_string(free - kReservedMemory)));
  TRY(write_setting(group / "pids.max", std::to_string(free / kMiB * kTasksPerMiB)));
  return group;
}

Result<Fd> Cgroup::create() const {
  if (::mkdir(path_.c_str(), 0755) < 0) return errno_error("make {}", path_.native());
  return open_file(path_, O_PATH | O_DIRECTORY);
}

// A group that has gone has nobody to signal, so errors mean nothing here.
void Cgroup::signal(int number) const {
  if (number == SIGKILL) {
    std::ignore = write_setting(path_ / "cgroup.kill", "1");
    return;
  }
  for (const Path& group : groups()) {
    const std::string members = read_file(group / "cgroup.procs").value_or("");
    for (const std::string_view line : split(members, '\n')) {
      if (const pid_t pid = parse_number<pid_t>(line).value_or(0); pid > 1) ::kill(pid, number);
    }
  }
}

Result<Fd> Cgroup::open_events() const { return open_file(path_ / "cgroup.events", O_RDONLY); }

bool Cgroup::is_populated(const Fd& events) {
  std::array<char, 128> text{};
  const ssize_t size = ::pread(events.get(), text.data(), text.size(), 0);
  return size > 0 && std::string_view{text.data(), static_cast<size_t>(size)}.contains("populated 1");
}

bool Cgroup::remove() const { return ::rmdir(path_.c_str()) == 0; }

void Cgroup::remove_with_subgroups() const {
  std::vector<Path> deepest_first = groups();
  std::ranges::reverse(deepest_first);
  for (const Path& group : deepest_first) ::rmdir(group.c_str());
}

// Parents come before their children.
std::vector<Path> Cgroup::groups() const {
  std::vector<Path> found{path_};
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry{path_, error}, end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_directory(error)) found.push_back(entry->path());
  }
  return found;
}

}  // namespace airlock::guest
