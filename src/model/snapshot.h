// The record of a snapshot. Its content is a node's to keep.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/sandbox.h"

namespace airlock {

enum class SnapshotKind {
  kCheckpoint,  // Asked for. Outlives its sandbox, until it is deleted.
  kPeriodic,    // The last few are kept, and go with their sandbox.
  kSuspend,     // These two stay for as long as they are some sandbox's latest.
  kFork,
};

// The spellings in the API and in stored data: "checkpoint", "periodic", "suspend", "fork".
std::string_view name_of(SnapshotKind kind);
std::optional<SnapshotKind> parse_snapshot_kind(std::string_view name);

inline constexpr size_t kMostLabelBytes = 256;

// For one sandbox.
inline constexpr int64_t kMostCheckpoints = 1000;

struct Snapshot {
  SnapshotId id;
  TenantId tenant;
  SandboxId sandbox;
  SnapshotKind kind = SnapshotKind::kCheckpoint;
  std::optional<std::string> label;  // Two snapshots may share one.

  // What the node knows it as. A checkpoint of a suspended sandbox shares the content that is there already.
  SnapshotId content;
  bool has_memory = false;
  uint64_t logical_bytes = 0;
  uint64_t stored_bytes = 0;  // What it added to the store.

  // As its sandbox had them.
  std::string template_ref;
  std::string template_digest;
  RequestedResources requested;
  Resources resources;

  Time created_at;

  bool operator==(const Snapshot&) const = default;
};

// Keeps the snapshots that match all of it.
struct SnapshotFilter {
  std::optional<SandboxId> sandbox;  // It need not exist any more.
  std::optional<SnapshotKind> kind;
  std::optional<std::string> label;
  std::optional<std::string> label_prefix;
};

// 1 to 256 bytes without NUL, and not to be mistaken for an id. The field is `label`.
Result<> validate_label(std::string_view label);

Failure no_such_snapshot(std::string_view name);

}  // namespace airlock
