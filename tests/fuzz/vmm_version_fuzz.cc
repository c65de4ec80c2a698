// What a program that claims to be Firecracker says of its version.
#include <cstdlib>

#include "vmm/firecracker/firecracker.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto version = airlock::vmm::parse_firecracker_version({data, size});
  if (version && ((*version)[0] < 0 || (*version)[1] < 0 || (*version)[2] < 0)) std::abort();
  return 0;
}
