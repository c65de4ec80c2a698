// The OpenAPI 3.1 document, made from the route table.
#pragma once

#include <span>

#include "api/native/routes.h"

namespace airlock::api::native {

enum class Coverage { kAll, kFrozenOnly };

Json openapi_document(std::span<const Route> routes, Coverage coverage);

}  // namespace airlock::api::native
