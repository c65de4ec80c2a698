// A life's record, its directory's name, and the size of a pool.
#include <cstdlib>

#include "node/pool_size.h"
#include "node/record.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace node = airlock::node;
  const std::string_view text{data, size};
  if (const auto record = node::parse_record(text)) {
    const auto again = node::parse_record(to_text(*record));
    if (!again || *again != *record || record->description.layer.contains('/')) std::abort();
  }
  if (node::parse_directory_name(text) && text.contains('/')) std::abort();
  if (const auto pool = node::PoolSize::parse(text); pool && pool->count > node::PoolSize::kMost)
    std::abort();
  return 0;
}
