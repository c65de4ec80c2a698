// Moving all that the database has sealed from one master key to another.
#pragma once

#include <map>
#include <string>

#include "store/database.h"

namespace airlock::control {

// For each sealed thing, by a description: whether `master_key` opens it, or else how it is damaged.
Result<std::map<std::string, Result<bool>>> try_sealed(store::Database& db, std::string_view master_key);

// Seals under `to` each that `from` opens, in one transaction, and then leaves no trace of the old forms. It
// can be repeated. Nothing else may be using the database.
Result<> reseal(store::Database& db, std::string_view from, std::string_view to);

}  // namespace airlock::control
