// Long lists, a page at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock {

// As the client gave them. Whoever serves the list checks both, and names `limit` or `cursor` in an error.
struct PageRequest {
  uint64_t limit = 0;                 // At most 65535. 0 means 100, and more than 1000 means 1000.
  std::optional<std::string> cursor;  // An earlier page's `next_cursor`.
};

template <typename Item>
struct Page {
  std::vector<Item> items;
  std::optional<std::string> next_cursor;  // Only its absence marks the end; a short page does not.
};

Result<size_t> page_size(const PageRequest& request);

// A cursor holds a position in one kind of list, which `list` names in lower-case letters.
std::string make_cursor(std::string_view list, std::string_view position);
Result<std::string> parse_cursor(std::string_view list, std::string_view cursor);
Failure invalid_cursor();

}  // namespace airlock
