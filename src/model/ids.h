#pragma once

#include <string_view>

#include "base/id.h"

namespace airlock {

struct SandboxIdKind {
  static constexpr std::string_view kPrefix = "sbx_";
};
using SandboxId = Id<SandboxIdKind>;

struct OperationIdKind {
  static constexpr std::string_view kPrefix = "op_";
};
using OperationId = Id<OperationIdKind>;

}  // namespace airlock
