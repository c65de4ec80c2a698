#include "launcher/cgroup.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace airlock::launcher {
namespace {

// What a VMM may use beyond its guest: its own heap and code cache, the cache of the guest's disk, and
// the threads that do its I/O.
constexpr uint64_t kExtraMemory = 384 * kMiB;
// TCP's buffers come out of one allowance for the whole host, which a gateway's connections could use up. v2
// counts them as memory; v1 counts them only if they have a limit of their own.
constexpr uint64_t kSocketMemory = 256 * kMiB;
constexpr uint64_t kPeriodUs = 100'000;
constexpr uint64_t kExtraCpuUs = kPeriodUs / 2;
constexpr uint32_t kExtraThreads = 128;
constexpr int kExitWaitMs = 10'000;

Result<Path> v1_parent(const Path& mount, std::string_view membership, std::string_view controller) {
  const Path top = mount / controller;
  for (const std::string_view line : split(membership, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3 || !file_exists(top)) continue;
    if (std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    const Path own = top / Path{line.substr(fields[0].size() + fields[1].size() + 2)}.relative_path();
    return (file_exists(own) ? own : top) / "airlock";  // A container has only its own part mounted.
  }
  return fail(Code::kUnsupported, "the {} cgroup controller is not mounted at {}", controller, top.native());
}

// From the top of the hierarchy, to the children of `directory`.
Result<> hand_down_controllers(const Path& directory) {
  const Path above = directory.parent_path();
  if (file_exists(above / "cgroup.subtree_control")) TRY(hand_down_controllers(above));
  const Path file = directory / "cgroup.subtree_control";
  TRY(const std::string text, read_file(file));
  for (const std::string_view controller : {"cpu", "memory", "pids"}) {
    if (std::ranges::count(split(trim(text), ' '), controller) > 0) continue;
    const auto written = write_setting(file, fmt::format("+{}", controller));
    if (!written && written.error().code == Code::kConflict) {
      return fail(Code::kUnsupported, "{} has processes of its own; start the container with --cgroupns=host",
                  directory.native());
    }
    if (!written) return written;
  }
  return {};
}

Result<> write_if_present(const Path& file, std::string_view value) {
  return file_exists(file) ? write_setting(file, value) : Result<>{};
}

std::vector<pid_t> member_pids(const Path& directory) {
  std::vector<pid_t> pids;
  const std::string text = read_file(directory / "cgroup.procs").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (const auto pid = parse_number<pid_t>(line)) pids.push_back(*pid);
  }
  return pids;
}

}  // namespace

std::vector<Process> members_of(const Path& directory) {
  std::vector<Process> found;
  for (const pid_t pid : member_pids(directory)) {
    auto process = Process::hold(pid, Fd{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))});
    // Still a member after the pidfd was opened, so the pidfd is not of a later owner of the number.
    if (process && std::ranges::count(member_pids(directory), pid) > 0) found.push_back(*std::move(process));
  }
  return found;
}

Result<CgroupParents> CgroupParents::find(const Path& mount, const Path& own) {
  if (const auto offered = read_file(mount / "cgroup.controllers")) {
    for (const std::string_view controller : {"cpu", "memory", "pids"}) {
      if (std::ranges::count(split(trim(*offered), ' '), controller) > 0) continue;
      return fail(Code::kUnsupported, "the {} cgroup controller is not offered in {}", controller,
                  mount.native());
    }
    return CgroupParents{.cpu = mount / "airlock", .memory = mount / "airlock", .pids = mount / "airlock"};
  }
  TRY(const std::string membership, read_file(own));
  CgroupParents parents;
  TRY(parents.cpu, v1_parent(mount, membership, "cpu"));
  TRY(parents.memory, v1_parent(mount, membership, "memory"));
  TRY(parents.pids, v1_parent(mount, membership, "pids"));
  return parents;
}

Result<CgroupParents> CgroupParents::find_at_top(const Path& mount) {
  TRY(CgroupParents parents, find(mount));
  if (parents.unified()) return parents;
  parents = {
      .cpu = mount / "cpu/airlock", .memory = mount / "memory/airlock", .pids = mount / "pids/airlock"};
  TRY(const auto names, list_directory(mount));
  for (const std::string& name : names) {
    if (file_exists(mount / name / "tasks")) parents.tops.push_back(mount / name);
  }
  return parents;
}

std::vector<Path> CgroupParents::limiting() const {
  return unified() ? std::vector{cpu} : std::vector{cpu, memory, pids};
}

std::vector<Path> CgroupParents::distinct() const {
  std::vector<Path> all = limiting();
  if (!fenced.empty() && !unified()) all.push_back(fenced);
  return all;
}

// Refused, rightly, while another server has jails in them.
void CgroupParents::remove_if_unused() const {
  for (const Path& parent : limiting()) {
    if (parent != fenced) ::rmdir(parent.c_str());
  }
}

Cgroup::Cgroup(const CgroupParents& parents, const std::string& name)
    : own_{.cpu = parents.cpu / name,
           .memory = parents.memory / name,
           .pids = parents.pids / name,
           .fenced = parents.fenced.empty() ? Path{} : parents.fenced / name,
           .tops = parents.tops} {}

Result<> Cgroup::create(const Resources& guest) const {
  for (const Path& directory : directories()) {
    // A fence that has gone is not made again: nothing would ever freeze it.
    if (directory != own_.fenced) TRY(make_directory(directory.parent_path(), 0755));
    if (own_.unified()) TRY(hand_down_controllers(directory.parent_path()));
    TRY(make_directory(directory, 0755));
  }

  const std::string bytes = std::to_string(guest.memory_mib * kMiB + kExtraMemory + kGatewayMemory);
  const uint64_t quota = guest.vcpu * kPeriodUs + kExtraCpuUs;
  TRY(write_setting(own_.pids / "pids.max", std::to_string(guest.vcpu + kExtraThreads)));
  if (own_.unified()) {
    TRY(write_setting(own_.cpu / "cpu.max", fmt::format("{} {}", quota, kPeriodUs)));
    TRY(write_setting(own_.memory / "memory.max", bytes));
    return write_if_present(own_.memory / "memory.swap.max", "0");
  }
  TRY(write_setting(own_.cpu / "cpu.cfs_period_us", std::to_string(kPeriodUs)));
  // v1 refuses a quota above an ancestor's, which then is the tighter limit anyway.
  const auto limited = write_setting(own_.cpu / "cpu.cfs_quota_us", std::to_string(quota));
  if (!limited && !limited.error().message.ends_with(std::generic_category().message(EINVAL))) return limited;
  TRY(write_setting(own_.memory / "memory.limit_in_bytes", bytes));
  TRY(write_if_present(own_.memory / "memory.kmem.tcp.limit_in_bytes", std::to_string(kSocketMemory)));
  return write_if_present(own_.memory / "memory.memsw.limit_in_bytes", bytes);
}

Result<Fd> Cgroup::open_for_clone() const {
  const Path& directory = own_.fenced.empty() && own_.unified() ? own_.cpu : own_.fenced;
  return directory.empty() ? Fd{} : open_file(directory, O_RDONLY | O_DIRECTORY);
}

Result<> Cgroup::join() const {
  if (own_.unified()) return {};
  for (const Path& top : own_.tops) TRY(write_setting(top / "tasks", "0"));
  for (const Path& directory : own_.limiting()) TRY(write_setting(directory / "tasks", "0"));
  return {};
}

bool Cgroup::ran_out_of_memory() const {
  const std::string counts =
      read_file(own_.memory / (own_.unified() ? "memory.events" : "memory.oom_control")).value_or("");
  return counts.contains("oom_kill ") && !counts.contains("oom_kill 0");
}

Result<Process> Cgroup::find_member(uid_t uid) const {
  // One that was born frozen has yet to join those of v1.
  for (const Path& directory : {own_.pids, own_.fenced}) {
    if (directory.empty()) continue;
    for (Process& process : members_of(directory)) {
      if (process.runs_as(uid) && !process.has_ended()) return std::move(process);
    }
  }
  return fail(Code::kNotFound, "the jail's process has ended");
}

Result<> destroy_cgroup(const Path& directory) {
  for (const Process& process : members_of(directory)) {
    process.kill();
    pollfd ended{.fd = process.pidfd.get(), .events = POLLIN};
    ::poll(&ended, 1, kExitWaitMs);
  }
  if (::rmdir(directory.c_str()) < 0 && errno != ENOENT) return errno_error("remove {}", directory.native());
  return {};
}

}  // namespace airlock::launcher
