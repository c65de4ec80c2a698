// What has happened to a sandbox. An event is recorded in the same transaction as the change itself.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "model/operation.h"

namespace airlock {

// The last is a change that no operation made: the VM ended, or was gone after a restart.
enum class EventType { kCreated, kCompleted, kFailed, kCanceled, kChanged };

// The spellings in the API and in stored data.
inline constexpr std::array<std::string_view, 5> kEventTypes{
    "operation.created", "operation.completed", "operation.failed", "operation.canceled", "sandbox.changed"};

inline std::string_view name_of(EventType type) { return kEventTypes.at(static_cast<size_t>(type)); }

inline constexpr std::string_view kDeletedState = "deleted";

// Its words are those of name_of, as they were when it was recorded.
struct LifecycleEvent {
  uint64_t seq = 0;  // Rises by one with each of the tenant's.
  Time time;
  EventType type = EventType::kChanged;
  SandboxId sandbox;
  std::optional<std::string> operation;  // The id, kind and cause of the operation.
  std::optional<std::string> kind;
  std::optional<std::string> cause;
  std::optional<std::string> state;  // Of the sandbox afterwards, or kDeletedState. Nothing for kCreated.
  std::optional<std::string> message;
};

// Keeps the events that match all of it.
struct EventFilter {
  uint64_t after = 0;
  std::optional<SandboxId> sandbox;
  std::optional<OperationId> operation;  // Only together with its sandbox.
};

}  // namespace airlock
