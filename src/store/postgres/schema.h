// What only a cluster's database has.
#pragma once

#include <cstddef>

namespace airlock::store::postgres {

// What follows the step of migrations() that has this number, or null.
const char* addition_to_step(size_t number);

}  // namespace airlock::store::postgres
