// The schema, as the numbered steps that build it.
#pragma once

#include <span>

#include "store/database.h"

namespace airlock::store {

// Step N is at index N - 1. A step that has been released never changes.
//
// Both kinds of database take the same steps, in SQLite's names for the types; postgres/schema.cc adds what
// only a cluster has. Replicas of the release before go on running after a step, so it may only add what they
// can ignore: a table, an index, or a column that has a default and means the same if they never write it.
// What a release stops using, the next may drop.
std::span<const char* const> migrations();

// Applies the steps that the database lacks: all of them or none. Refuses a database that has more. Of
// several that try at once, one does it and the others wait.
Result<> migrate(Database& database, std::span<const char* const> steps);

}  // namespace airlock::store
