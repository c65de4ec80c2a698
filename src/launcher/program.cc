#include "launcher/program.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher/mounts.h"

namespace airlock::launcher {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Result<> attach_vm_files(const Cell& cell, const Path& root) {
  TRY(make_directories(root / "vm"));
  for (size_t file = 0; file < count_files(cell.request.layers); ++file) {
    TRY(attach_file(cell.mounts[file], root / "vm" / kVmFileNames[file]));
  }
  // A mount of its own, so that it stays writable in a root that is not.
  const Path state = root / "vm/state";
  TRY(const Fd file, open_file(state, O_RDWR | O_CREAT | O_EXCL));
  if (::fchown(file.get(), cell.uid, cell.uid) < 0) return errno_error("hand over the state file");
  TRY(const Fd mount, detached_mount_of(file));
  return attach_file(mount, state);
}

Result<> keep_only(std::span<const int> descriptors) {
  // By way of higher numbers, as a source may have the number of another's target.
  const int count = static_cast<int>(descriptors.size());
  std::vector<int> parked;
  parked.reserve(descriptors.size());
  for (const int descriptor : descriptors) parked.push_back(::fcntl(descriptor, F_DUPFD, count));
  for (int target = 0; target < count; ++target) {
    if (::dup2(parked[target], target) < 0) return errno_error("place descriptor {}", target);
  }
  if (::close_range(count, ~0U, 0) < 0) return errno_error("close descriptors");
  return {};
}

Result<> set_limit(int resource, uint64_t most) {
  const rlimit limit{.rlim_cur = most, .rlim_max = most};
  if (::setrlimit(resource, &limit) < 0) return errno_error("set resource limit {}", resource);
  return {};
}

Failure execute(const std::vector<std::string>& arguments, const std::vector<std::string>& environment) {
  ::execve(arguments.front().c_str(), pointers_to(arguments).data(), pointers_to(environment).data());
  return errno_error("run {}", arguments.front());
}

}  // namespace airlock::launcher
