#include "store/columns.h"

#include <algorithm>
#include <iterator>

#include "base/text.h"

namespace airlock::store {
namespace {

void append(Blob& blob, std::string_view text) {
  std::ranges::remove_copy(text, std::back_inserter(blob.bytes), '\0');
  blob.bytes.push_back('\0');
}

}  // namespace

Blob pack(const std::vector<std::string>& strings) {
  Blob blob;
  for (const std::string& text : strings) append(blob, text);
  return blob;
}

Blob pack(const Environment& env) {
  Blob blob;
  for (const auto& [key, value] : env) {
    append(blob, key);
    append(blob, value);
  }
  return blob;
}

std::vector<std::string> unpack(const Value& column) {
  const std::string bytes = column.text();
  if (bytes.empty()) return {};
  const auto pieces = split(bytes, '\0');
  return {pieces.begin(), pieces.end() - 1};
}

Environment unpack_environment(const Value& column) {
  const auto strings = unpack(column);
  Environment env;
  for (size_t i = 0; i + 1 < strings.size(); i += 2) env.emplace(strings[i], strings[i + 1]);
  return env;
}

Result<Position> Position::from(std::string_view list, const PageRequest& page) {
  if (!page.cursor) return Position{};
  TRY(const std::string text, parse_cursor(list, *page.cursor));
  const auto parts = split(text, ' ');
  const auto time = parts.size() == 2 ? parse_number<int64_t>(parts[0]) : std::nullopt;
  if (!time) return invalid_cursor();
  return Position{.created_at = Value{*time}.time(), .id = std::string{parts[1]}};
}

std::string Position::to_cursor(std::string_view list) const {
  return make_cursor(list, fmt::format("{} {}", Value{created_at}.integer(), id));
}

}  // namespace airlock::store
