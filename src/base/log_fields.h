// Log lines that programs can take apart.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/log.h"

namespace airlock::log {

// kText is "TIME LEVEL MESSAGE name=value...". kJson is one object a line, with `time`, `level`, `message`
// and the fields.
enum class Format { kText, kJson };

// Call it before any other thread logs.
void set_format(Format format);

struct Field {
  std::string_view name;                     // The program's own word.
  std::variant<std::string, int64_t> value;  // An empty text is left out.
};

// A line without its time and its level, which come before it.
std::string format_record(Format format, std::string_view message, const std::vector<Field>& fields);

void write(Level level, std::string_view message, const std::vector<Field>& fields);

}  // namespace airlock::log
