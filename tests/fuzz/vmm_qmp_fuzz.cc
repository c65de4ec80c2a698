// QEMU's monitor, as a guest that had taken QEMU over could write it.
#include <cstdlib>

#include "base/text.h"
#include "vmm/qemu/qmp.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto message = airlock::vmm::QmpMessage::parse({data, size});
  if (message && airlock::printable(message->text) != message->text) std::abort();
  return 0;
}
