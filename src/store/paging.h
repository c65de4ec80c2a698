// The pages of lists that run from the newest row to the oldest.
#pragma once

#include "store/columns.h"

namespace airlock::store {

// `rows` are from a query for `size + 1`: the one too many says that another page follows.
template <typename Item>
Result<Page<Item>> page_of(std::string_view list, const std::vector<Row>& rows, size_t size,
                           Result<Item> (*read)(const Row&)) {
  Page<Item> page;
  for (const Row& row : rows) {
    if (page.items.size() == size) {
      page.next_cursor = Position{page.items.back().created_at, page.items.back().id.text()}.to_cursor(list);
      break;
    }
    TRY(page.items.emplace_back(), read(row));
  }
  return page;
}

}  // namespace airlock::store
