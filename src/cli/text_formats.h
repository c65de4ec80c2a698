// What people type on a command line, and what is printed for them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"

namespace airlock::cli {

// "512m", "1.5g", "2Gi" or "2GB", in MiB and rounded up. Units are powers of 1024, and one is required.
Result<uint32_t> parse_mebibytes(std::string_view text);

// "90", "30s", "1.5m", "2h" or "1d", as the API spells it.
Result<std::string> parse_timeout(std::string_view text);

// "512 B", "1.5 MiB" and so on.
std::string format_bytes(uint64_t bytes);

struct Label {
  std::string key;
  std::string value;
};
Result<Label> parse_label(std::string_view text);  // KEY=VALUE.

// One word for a POSIX shell, whatever it holds.
std::string shell_quote(std::string_view text);

// Aligned columns, one line for each row. Cells are made printable.
using Row = std::vector<std::string>;
std::string format_table(std::vector<Row> rows);

}  // namespace airlock::cli
