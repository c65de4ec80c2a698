// Any bytes become text that PostgreSQL takes, and come back.
#include <cstdlib>

#include "base/text.h"
#include "store/postgres/spelling.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace postgres = airlock::store::postgres;
  const std::string_view bytes{data, size};

  const std::string text = postgres::to_stored_text(bytes);
  if (text.contains('\0') || airlock::to_valid_utf8(text) != text || text.size() > 2 * size + 1) std::abort();
  if (postgres::from_stored_text(text) != bytes) std::abort();

  if (postgres::from_stored_text(bytes).size() > size) std::abort();
  if (postgres::with_numbered_marks(bytes).size() < size) std::abort();
  return 0;
}
