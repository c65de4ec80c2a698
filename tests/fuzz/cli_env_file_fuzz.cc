// Any file gives variables that an environment and JSON can hold, or an error that names a line.
#include <cstdint>
#include <cstdlib>

#include "base/text.h"
#include "cli/client/env_file.h"
#include "cli/text_formats.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  std::ignore = airlock::cli::parse_mebibytes(text);
  std::ignore = airlock::cli::parse_timeout(text);

  const auto variables = airlock::cli::parse_env_file(text);
  if (!variables) {
    if (!variables.error().message.starts_with("line ")) std::abort();
    return 0;
  }
  for (const auto& [name, value] : *variables) {
    if (name.empty() || name.contains('=') || value.contains('\0')) std::abort();
    if (airlock::to_valid_utf8(name) != name) std::abort();
  }
  return 0;
}
