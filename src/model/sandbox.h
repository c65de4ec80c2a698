// A sandbox: what a tenant asks for, and the record that is kept of it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"
#include "model/environment.h"
#include "model/ids.h"
#include "model/isolation.h"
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
  std::string template_ref;
  std::optional<std::string> name;  // A label; two sandboxes may share one.
  Environment env;
  Metadata metadata;
  RequestedResources resources;
};

// An error names its field as the API does: `template`, `name`, `env`, `metadata`, `resources.vcpu`...
Result<> validate(const SandboxSpec& spec);

// A deleted sandbox has no state: it is not found.
enum class SandboxState { kCreating, kRunning, kStopping, kStopped, kFailed, kDeleting };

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

// The environment is left out, so that nothing can return it.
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
  Time created_at;
  Time updated_at;

  bool operator==(const Sandbox&) const = default;
};

// Keeps the sandboxes that match all of it.
struct SandboxFilter {
  std::optional<std::string> name;
  std::map<std::string, std::string> metadata;  // Compared with text_of(value).
};

Result<> validate(const SandboxFilter& filter);

Failure no_such_sandbox(SandboxId id);

// kConflict, with the details `reason` (sandbox_not_running), `state` and, where it applies, `wake`.
Failure not_running(SandboxId id, SandboxState state);

}  // namespace airlock
