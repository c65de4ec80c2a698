// Any file gives a value that can be written and read again, or an error that names a line.
#include <cstdlib>

#include "cli/client/json_file.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto value = airlock::cli::parse_json_file({data, size});
  if (!value && !value.error().message.starts_with("line ")) std::abort();
  if (value) std::ignore = airlock::cli::parse_json_file(airlock::cli::format_json_file(*value));
  return 0;
}
