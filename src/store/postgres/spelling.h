// Where PostgreSQL writes things otherwise than SQLite does.
#pragma once

#include <string>
#include <string_view>

namespace airlock::store::postgres {

// Its text holds neither NUL nor invalid UTF-8. A string with either becomes U+0001 and then a character for
// each byte, which at most doubles it, so the longest that is indexed still fits an index. Any other string
// stays as it is, unless it starts with U+0001.
std::string to_stored_text(std::string_view bytes);
std::string from_stored_text(std::string_view text);

// `?` and `?2` become `$1` and `$2`, but not between quotes.
std::string with_numbered_marks(std::string_view sql);

// A step of the schema, with PostgreSQL's names for the types. Text sorts by its bytes, as in SQLite.
std::string with_own_types(std::string_view step);

}  // namespace airlock::store::postgres
