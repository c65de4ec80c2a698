// The files that the database counts on. Neither call migrates, so each takes any schema up to this
// program's.
#pragma once

#include "model/node.h"
#include "store/database.h"

namespace airlock::store {

// The generation of each stopped sandbox that has a disk, by its id. Leaves out those that an operation is
// working on, whose disks may rightly have gone.
Result<std::map<std::string, int64_t>> needed_lives(Database& db);

// Where the content of each ready snapshot is stored, by its id.
Result<std::map<std::string, StoredSnapshot>> needed_snapshots(Database& db);

}  // namespace airlock::store
