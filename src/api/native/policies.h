// A sandbox's Lifecycle as the API spells it: the same fields in a create, a fork, an update and a Sandbox.
#pragma once

#include <vector>

#include "api/schema.h"
#include "model/lifecycle.h"

namespace airlock::api::native {

std::vector<Property> lifecycle_properties();

// From a body that fits those. Inside a policy, a key that is not known is refused, since it would not be
// enforced.
Result<LifecycleChange> read_lifecycle(JsonView body);

void add_lifecycle(Json& object, const Lifecycle& lifecycle);

}  // namespace airlock::api::native
