// What /proc says of a VMM, which chooses its own name and its mappings' names.
#include <cstdlib>

#include "vmm/insides.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (const auto used = airlock::vmm::parse_cpu_time({data, size}); used && used->count() < 0) std::abort();
  uint64_t floor = 0;
  for (const auto& mapping :
       airlock::vmm::parse_mappings({data, size}).value_or(std::vector<airlock::vmm::Mapping>{})) {
    if (mapping.address < floor || mapping.length == 0) std::abort();
    floor = mapping.address + mapping.length;
  }
  return 0;
}
