// What the node writes down about one life of a sandbox, so that a later server can adopt or boot it.
#pragma once

#include <string>

#include "snapshot/description.h"
#include "vmm/vmm.h"

namespace airlock::node {

struct Record {
  // What a snapshot of this life depends on. It always has `memory`, which with the rest below matters only
  // for as long as the VM runs.
  snapshot::Description description;
  vmm::MemoryMap memory_map;
  Extents merged;  // Where the VM's memory file differs from its base.

  bool operator==(const Record&) const = default;
};

inline constexpr size_t kLongestRecord = 64 * kMiB;

// Lines of "key value", the first of which gives the version.
std::string to_text(const Record& record);

// kUnsupported for another version, kInvalid for damage.
Result<Record> parse_record(std::string_view text);

// "SANDBOX_ID.GENERATION", the name of a life's directory.
std::string directory_name(SandboxRef life);
std::optional<SandboxRef> parse_directory_name(std::string_view name);

}  // namespace airlock::node
