#include "model/page.h"

#include <algorithm>

#include "base/crypto.h"

namespace airlock {
namespace {

constexpr size_t kMostCursorBytes = 4096;

}  // namespace

Result<size_t> page_size(const PageRequest& request) {
  if (request.limit > 65535) return invalid_field("limit", "must be from 0 to 65535");
  return request.limit == 0 ? 100 : std::min<size_t>(request.limit, 1000);
}

std::string make_cursor(std::string_view list, std::string_view position) {
  return fmt::format("pc1_{}.{}", list, to_hex(position));
}

Result<std::string> parse_cursor(std::string_view list, std::string_view cursor) {
  const std::string prefix = make_cursor(list, "");
  if (cursor.size() > kMostCursorBytes || !cursor.starts_with(prefix)) return invalid_cursor();
  auto position = from_hex(cursor.substr(prefix.size()));
  if (!position || position->empty()) return invalid_cursor();
  return *std::move(position);
}

Failure invalid_cursor() { return invalid_field("cursor", "must be the next_cursor of a page of this list"); }

}  // namespace airlock
