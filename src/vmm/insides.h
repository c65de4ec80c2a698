// A VMM's process from outside: its guest's memory, its saved device state and the CPU time that it has used.
//
// The guest's memory is a private mapping of a file. So the pages that the guest has changed are those that
// the process has copied, which the kernel tells us at no cost to the guest and with no help from the VMM.
#pragma once

#include <string>
#include <vector>

#include "base/units.h"
#include "vmm/vmm.h"

namespace airlock::vmm {

// A line of /proc/PID/maps.
struct Mapping {
  uint64_t address = 0;
  uint64_t length = 0;
  uint64_t offset = 0;
  std::string name;  // Empty for anonymous memory.
};
Result<std::vector<Mapping>> parse_mappings(std::string_view text);

// From /proc/PID/stat.
Result<Duration> parse_cpu_time(std::string_view text);

// Every call blocks. A hostile VMM can spoil its own snapshot, but what comes out of here is bounded.
class Insides {
 public:
  static constexpr size_t kMostStateBytes = 8 * kMiB;

  // `files` are in the order of launcher::Inside.
  Insides(std::vector<Fd> files, uint64_t memory_bytes) : files_{std::move(files)}, size_{memory_bytes} {}

  Result<> write_state(std::string_view state) const;
  Result<std::string> read_state() const;

  // Finds the mappings of the file called `name`, which must cover it once.
  Result<MemoryMap> locate(std::string_view name) const;

  // An empty map means that the memory is in the file alone.
  Result<Extents> changes(const MemoryMap& map) const;
  Result<> read(const MemoryMap& map, uint64_t offset, std::span<char> buffer) const;
  Result<> write(const MemoryMap& map, uint64_t offset, std::string_view data) const;

  Result<Duration> cpu_time() const;

 private:
  Result<std::vector<Mapping>> mappings() const;
  Result<> add_copied_pages(const Region& region, Extents& pages) const;
  Result<Extents> data_in_file() const;

  std::vector<Fd> files_;
  uint64_t size_;
};

}  // namespace airlock::vmm
