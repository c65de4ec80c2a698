// Reading the server's JSON, and showing it.
#pragma once

#include <boost/json/value.hpp>
#include <span>
#include <string>

#include "base/result.h"

namespace airlock::cli {

namespace json = boost::json;

// Replies are read leniently: what is missing, or of another type, is null or empty.
const json::value& field(const json::value& object, std::string_view key);
std::string text_of(const json::value& value);  // A number or a boolean is spelled out.
std::span<const json::value> items_of(const json::value& array);
Result<json::value> parse_json(std::string_view text);

// One line, with nothing in it that could steer a terminal.
std::string format_json(const json::value& value);

std::string time_of(const json::value& time);  // To the second, in UTC.
std::string format_ids(const json::array& items);

}  // namespace airlock::cli
