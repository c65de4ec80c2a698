// JSON that people write and read.
#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::cli {

// Takes whatever normalise_text does, with comments and trailing commas. A key that comes twice in one object
// is an error, since one of its values would be lost. An error starts with "line N".
Result<boost::json::value> parse_json_file(std::string_view content);

// Indented, but for what fits on a line. Nothing in it could steer a terminal.
std::string format_json_file(const boost::json::value& value);

}  // namespace airlock::cli
