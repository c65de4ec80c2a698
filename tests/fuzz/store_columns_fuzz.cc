// Packed lists, lifecycles and ports, and the positions inside cursors, which come from clients.
#include <cstdlib>

#include "store/columns.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace store = airlock::store;
  const std::string_view bytes{data, size};

  const auto strings = store::unpack(bytes);
  if (store::unpack(store::pack(strings).bytes) != strings) std::abort();

  if (const auto lifecycle = store::unpack_lifecycle(bytes)) {
    if (store::unpack_lifecycle(store::pack(*lifecycle).bytes).value() != *lifecycle) std::abort();
  }

  if (const auto expiry = store::unpack_expiry(bytes)) {
    if (store::unpack_expiry(store::pack(expiry->value()).bytes).value() != *expiry) std::abort();
  }

  if (const auto ingress = store::unpack_ingress(bytes)) {
    if (store::unpack_ingress(store::pack(*ingress).bytes).value() != *ingress) std::abort();
  }

  if (const auto position = store::Position::from("list", {.cursor = airlock::make_cursor("list", bytes)})) {
    const auto again = store::Position::from("list", {.cursor = position->to_cursor("list")}).value();
    if (again.created_at != position->created_at || again.id != position->id) std::abort();
  }
  return 0;
}
