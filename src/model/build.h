// Templates that tenants build. A build gives a release, which never changes; a tag leads to one, and moves.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/egress/document.h"
#include "model/run_defaults.h"
#include "model/sandbox.h"
#include "model/startup.h"

namespace airlock {

struct BuildIdKind {
  static constexpr std::string_view kPrefix = "bld_";
};
using BuildId = Id<BuildIdKind>;

struct Release {
  std::string digest;  // "sha256:" and 64 hex digits, of the next five fields.
  SnapshotId layer;    // A sealed disk, among its tenant's snapshots on the node.
  Resources resources;
  RunDefaults defaults;
  Startup startup;
  egress::Document network_policy;  // For its startup alone. It holds and names no secret.

  uint64_t size_bytes = 0;
  Time built_at;

  bool operator==(const Release&) const = default;
};

// What a list shows of a release, whose commands and variables can be large.
struct ReleaseSummary {
  std::string digest;
  Resources resources;
  uint64_t size_bytes = 0;
  Time built_at;
};

struct Tag {
  std::string name;
  BuildId build;
  ReleaseSummary release;
  Time created_at;
};

struct BuiltTemplate {
  std::string name;
  std::vector<Tag> tags;  // By name. Empty until a build has succeeded.
  uint64_t build_count = 0;
  Time created_at;
  Time updated_at;
};

// What a build is to become.
struct BuildTarget {
  std::string name;
  std::vector<std::string> tags;  // Empty is "latest".
  RequestedResources resources;
};

// What one tenant may have, and one request may name.
inline constexpr int64_t kMostTemplates = 1000;
inline constexpr int64_t kMostTags = 1000;  // Of each template.
inline constexpr size_t kMostTagsAtOnce = 64;

// An error names `name`, `tags` or `resources.vcpu`...
Result<> validate(const BuildTarget& target);
Result<> validate_tags(const std::vector<std::string>& tags);

Failure no_such_template(std::string_view name);
Failure no_such_build(BuildId id);

enum class BuildState {
  kWaiting,   // For its recipe.
  kBuilding,  // Or in the queue to be.
  kReady,
  kFailed,
  kCancelled,
};

// The spellings in the API and in stored data: "waiting", "building", "ready", "failed", "cancelled".
std::string_view name_of(BuildState state);
std::optional<BuildState> parse_build_state(std::string_view name);

struct BuildFailure {
  std::string message;
  std::string step;  // Its label, "base" or "finalize"; empty if no step was at fault.

  // Both are then valid UTF-8 of bounded length.
  static BuildFailure from(const Error& error);
};

struct Build {
  BuildId id;
  TenantId tenant;
  BuildTarget target;  // An image's has no name.
  BuildState state = BuildState::kWaiting;
  std::optional<BuildFailure> failure;
  std::optional<std::string> release;  // Its digest.
  Time created_at;
  std::optional<Time> ended_at;

  bool finished() const { return ended_at.has_value(); }
};

// Valid UTF-8 of bounded length, but perhaps a guest's words: show them with care.
struct BuildLine {
  enum class Level { kInfo, kOutput, kWarning, kError };  // kOutput is what a step has printed.

  Time time;
  Level level = Level::kInfo;
  std::string step;
  std::string text;
};

}  // namespace airlock
