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

struct SnapshotIdKind {
  static constexpr std::string_view kPrefix = "snap_";
};
using SnapshotId = Id<SnapshotIdKind>;

// One life of a sandbox. The generation rises each time that the sandbox gets a new VM, so a late call
// meant for an earlier VM is refused with kNotFound.
struct SandboxRef {
  SandboxId id;
  uint64_t generation = 1;

  auto operator<=>(const SandboxRef&) const = default;
};

}  // namespace airlock
