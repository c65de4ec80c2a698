#include "cli/client/replies.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace airlock::cli {

const json::value& field(const json::value& object, std::string_view key) {
  static const json::value kNull;
  const json::value* const found = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  return found != nullptr ? *found : kNull;
}

std::string text_of(const json::value& value) {
  if (value.is_string()) return std::string{value.get_string()};
  return value.is_null() ? "" : json::serialize(value);
}

std::span<const json::value> items_of(const json::value& array) {
  if (!array.is_array()) return {};
  return {array.get_array().data(), array.get_array().size()};
}

Result<json::value> parse_json(std::string_view text) {
  boost::system::error_code error;
  json::value value = json::parse(text, error);
  if (error) return fail(Code::kUnavailable, "the server's reply is not JSON; is it an Airlock server?");
  return value;
}

// JSON escapes the ASCII controls below 0x20, but not DEL, nor U+0080 to U+009F, which terminals obey too.
std::string format_json(const json::value& value) {
  std::string text;
  for (const unsigned char byte : json::serialize(value)) {
    const bool is_c1 = byte < 0xA0 && text.ends_with('\xC2');
    if (is_c1) text.pop_back();
    text += is_c1 || byte == 0x7F ? fmt::format("\\u{:04x}", byte) : std::string{static_cast<char>(byte)};
  }
  return text + '\n';
}

std::string time_of(const json::value& time) {
  return time.is_null() ? "" : text_of(time).substr(0, 19) + 'Z';
}

std::string format_ids(const json::array& items) {
  std::string ids;
  for (const json::value& item : items) ids += printable(text_of(field(item, "id"))) + '\n';
  return ids;
}

}  // namespace airlock::cli
