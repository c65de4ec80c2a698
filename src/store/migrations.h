// The schema, as the numbered steps that build it.
#pragma once

#include <span>

#include "store/database.h"

namespace airlock::store {

// Step N is at index N - 1. A step that has been released never changes.
std::span<const char* const> migrations();

// Applies the steps that the database lacks: all of them or none. Refuses a database that has more.
Result<> migrate(Database& database, std::span<const char* const> steps);

}  // namespace airlock::store
