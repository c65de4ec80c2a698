// A sandbox: what a tenant asks for, and the record that is kept of it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"
#include "model/egress/document.h"
#include "model/environment.h"
#include "model/ids.h"
#include "model/image_ref.h"
#include "model/ingress.h"
#include "model/isolation.h"
#include "model/lifecycle.h"
#include "model/metadata.h"
#include "model/resources.h"
#include "model/tenant.h"

namespace airlock {

// Wide enough for any integer that a request can hold, so that the range is checked in one place.
struct RequestedResources {
  std::optional<int64_t> vcpu;
  std::optional<int64_t> memory_mib;
  std::optional<int64_t> disk_mib;

  // Only for a request that is valid.
  Resources or_defaults(Resources defaults) const;
  bool operator==(const RequestedResources&) const = default;
};

struct SandboxSpec {
  std::string template_ref;  // Empty if there is a snapshot or an image.
  std::optional<ImageSource> image;
  std::optional<SnapshotId> snapshot;
  bool disk_only = false;           // Boots from the snapshot's disk.
  std::optional<std::string> name;  // A label; two sandboxes may share one.
  Environment env;
  Metadata metadata;
  RequestedResources resources;
  LifecycleChange lifecycle;                       // To Lifecycle::standard.
  std::optional<egress::Document> network_policy;  // Without one it has no network, whatever its origin.
  Ingress ingress;
};

inline constexpr int64_t kMostForks = 100;

// How the children differ from their parent. Their variables and metadata lie over its own, key by key.
struct ForkSpec {
  int64_t count = 1;
  std::optional<std::string> name;
  Environment env;
  Metadata metadata;
  LifecycleChange lifecycle;
  std::optional<egress::Document> network_policy;  // Or else their parent's, as it is when they are recorded.
};

struct NetworkPolicyChange {
  std::optional<egress::Document> policy;  // Without one the sandbox has no network.
};

struct SandboxChange {
  std::optional<Metadata> metadata;  // Replaces all of it.
  LifecycleChange lifecycle;
  std::optional<NetworkPolicyChange> network_policy;
  std::optional<PortChange> port;
};

// An error names its field as the API does: `template`, `name`, `env`, `metadata`, `resources.vcpu`...
Result<> validate(const SandboxSpec& spec);
Result<> validate(const ForkSpec& spec);
Result<> validate(const SandboxChange& change);

// A deleted sandbox has no state: it is not found.
enum class SandboxState {
  // At rest. Only these are stored.
  kCreating,
  kRunning,
  kPaused,
  kSuspended,
  kStopped,
  kFailed,
  // On the way: see state_during.
  kPausing,
  kResuming,
  kSuspending,
  kRestoring,
  kStopping,
  kStarting,
  kDeleting,
};

// Of a state at rest.
constexpr bool has_vm(SandboxState state) {
  return state == SandboxState::kRunning || state == SandboxState::kPaused;
}
constexpr bool is_asleep(SandboxState state) {
  return state == SandboxState::kPaused || state == SandboxState::kSuspended;
}

std::string_view name_of(SandboxState state);
std::optional<SandboxState> parse_sandbox_state(std::string_view name);

// Both are valid UTF-8 of bounded length. The console's lines are the guest's words: show them with care.
struct SandboxFailure {
  std::string reason;
  std::string console;

  // From what a node reports.
  static SandboxFailure from(const Error& error);
  bool operator==(const SandboxFailure&) const = default;
};

// What a sandbox was forked or created from. Either may have been deleted since.
struct Parent {
  SandboxId sandbox;
  SnapshotId snapshot;

  bool operator==(const Parent&) const = default;
};

// The environment is left out, so that nothing can return it; and the network policy, which can be large.
struct Sandbox {
  SandboxId id;
  TenantId tenant;
  uint64_t generation = 1;
  std::optional<std::string> name;
  std::string template_ref;  // As asked.
  std::string template_digest;
  RequestedResources requested;
  Resources resources;  // With the defaults applied.
  Metadata metadata;
  Isolation isolation = Isolation::kQemuEmulated;
  SandboxState state = SandboxState::kCreating;
  std::optional<SandboxFailure> failure;
  std::optional<SnapshotId> snapshot;  // Its latest, or the one that it came from. It may have been deleted.
  bool in_snapshot = false;            // That snapshot is all there is of it: it has no life on a node.
  bool wakes_on_any_use = false;       // The server put it to sleep, for reasons of its own.
  std::optional<Parent> parent;
  Lifecycle lifecycle;
  Ingress ingress;
  Activity activity;
  std::optional<Time> expires_at;  // Its next idle deadline, or the end of its Expiry. Never stored.
  Time created_at;
  Time updated_at;
  Time woken_at;  // When it last came to run after its owner, or a policy, had let it rest.

  SandboxRef ref() const { return {id, generation}; }

  // It runs, or would if the server had not put it to sleep.
  bool is_meant_to_run() const { return state == SandboxState::kRunning || wakes_on_any_use; }

  // Of its Expiry, whatever its state.
  std::optional<Time> end() const;

  // Of its retention, while that applies.
  std::optional<Time> kept_until() const;

  bool operator==(const Sandbox&) const = default;
};

// Keeps the sandboxes that match all of it.
struct SandboxFilter {
  std::optional<std::string> name;
  std::map<std::string, std::string> metadata;  // Compared with text_of(value).
  std::optional<std::string> template_ref;
  std::optional<Time> created_after;
  bool running = true;  // Which to keep: those that are meant to run, or are being created...
  bool resting = true;  // ...those that sleep or are stopped...
  bool failed = true;   // ...and the rest.
  bool oldest_first = false;
};

Result<> validate(const SandboxFilter& filter);

Failure no_such_sandbox(SandboxId id);

// kConflict, with the details `reason` (sandbox_not_running), `state` and, where it applies, `wake`.
Failure not_running(SandboxId id, SandboxState state);

}  // namespace airlock
