// How values that several tables hold are written and read.
#pragma once

#include <string>
#include <vector>

#include "base/id.h"
#include "model/environment.h"
#include "model/ids.h"
#include "model/ingress.h"
#include "model/lifecycle.h"
#include "model/page.h"
#include "store/database.h"

namespace airlock::store {

// A list of strings in one column. A NUL within one is dropped.
Blob pack(const std::vector<std::string>& strings);
Blob pack(const Environment& env);
std::vector<std::string> unpack(const Value& column);
Environment unpack_environment(const Value& column);

// NULL is a Lifecycle that does nothing. Its Expiry and its retention have columns of their own.
Blob pack(const Lifecycle& lifecycle);
Result<Lifecycle> unpack_lifecycle(const Value& column);
Blob pack(const Expiry& expiry);
Result<std::optional<Expiry>> unpack_expiry(const Value& column);

// NULL closes every port.
Blob pack(const Ingress& ingress);
Result<Ingress> unpack_ingress(const Value& column);

// As many question marks, with commas between.
std::string marks(size_t count);

template <typename Kind>
Value text_or_null(const std::optional<Id<Kind>>& id) {
  return id ? id->text() : Value{};
}

// What `parse` makes of a column that holds an id or a name.
template <typename Parse>
auto decode(const Value& column, Parse parse)
    -> Result<typename std::invoke_result_t<Parse, std::string_view>::value_type> {
  const std::string text = column.text();
  if (auto parsed = parse(text)) return *std::move(parsed);
  return fail(Code::kInternal, "database: cannot make sense of '{}'", text);
}

// A place in a list that runs from the newest row to the oldest: just after the row with this time and id.
// Rows that come and go do not move it.
struct Position {
  // The start of the list if there is no cursor.
  static Result<Position> from(std::string_view list, const PageRequest& page);
  std::string to_cursor(std::string_view list) const;

  Time created_at = Time::max();
  std::string id;
};

}  // namespace airlock::store
