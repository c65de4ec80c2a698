#include "guest/usage.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace airlock::guest {
namespace {

// The numbers on the line that begins with the word `name`: `count` of them, with zeros for those it lacks.
std::vector<uint64_t> numbers_of(std::string_view text, std::string_view name, size_t count) {
  std::vector<uint64_t> numbers;
  for (const std::string_view line : split(text, '\n')) {
    if (line.substr(0, line.find(' ')) != name) continue;
    for (const std::string_view word : split(line, ' ')) {
      if (const auto number = parse_number<uint64_t>(word)) numbers.push_back(*number);
    }
  }
  numbers.resize(count);
  return numbers;
}

}  // namespace

wire::Usage parse_usage(std::string_view stat, std::string_view meminfo) {
  enum Column { kUser, kNice, kSystem, kIdle, kWaiting, kInterrupts, kSoftInterrupts, kColumns };
  const auto ticks = numbers_of(stat, "cpu", kColumns);
  const auto bytes = [&](std::string_view name) { return numbers_of(meminfo, name, 1)[0] * kKiB; };
  wire::Usage usage;
  usage.set_busy_ticks(ticks[kUser] + ticks[kNice] + ticks[kSystem] + ticks[kInterrupts] +
                       ticks[kSoftInterrupts]);
  usage.set_idle_ticks(ticks[kIdle] + ticks[kWaiting]);
  usage.set_memory_total(bytes("MemTotal:"));
  usage.set_memory_used(usage.memory_total() - std::min(usage.memory_total(), bytes("MemAvailable:")));
  usage.set_memory_cached(bytes("Cached:"));
  return usage;
}

Result<wire::Reply> report_usage() {
  TRY(const std::string stat, read_file("/proc/stat"));
  TRY(const std::string meminfo, read_file("/proc/meminfo"));
  struct statvfs disk{};
  if (::statvfs("/", &disk) < 0) return errno_error("measure the disk");
  wire::Reply reply;
  wire::Usage& usage = *reply.mutable_usage() = parse_usage(stat, meminfo);
  usage.set_disk_total(disk.f_blocks * disk.f_frsize);
  usage.set_disk_used((disk.f_blocks - disk.f_bfree) * disk.f_frsize);
  return reply;
}

}  // namespace airlock::guest
