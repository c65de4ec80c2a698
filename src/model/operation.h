// The record of one change to a sandbox, which outlives both the request and the sandbox.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"
#include "model/ids.h"
#include "model/tenant.h"

namespace airlock {

enum class OperationKind { kCreateSandbox, kDeleteSandbox };
enum class OperationState { kRunning, kSucceeded, kFailed, kCanceled };

// The spellings in the API and in stored data: "create_sandbox", "succeeded" and so on.
std::string_view name_of(OperationKind kind);
std::string_view name_of(OperationState state);
std::optional<OperationKind> parse_operation_kind(std::string_view name);
std::optional<OperationState> parse_operation_state(std::string_view name);

struct Operation {
  OperationId id;
  TenantId tenant;
  SandboxId sandbox;
  OperationKind kind = OperationKind::kCreateSandbox;
  OperationState state = OperationState::kRunning;
  std::string error;  // Why it failed or was canceled.
  Time created_at;    // Also when it started.
  std::optional<Time> completed_at;

  bool finished() const { return state != OperationState::kRunning; }
  Time updated_at() const { return completed_at.value_or(created_at); }
  bool operator==(const Operation&) const = default;
};

}  // namespace airlock
