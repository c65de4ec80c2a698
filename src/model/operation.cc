#include "model/operation.h"

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 2> kKindNames{"create_sandbox", "delete_sandbox"};
constexpr std::array<std::string_view, 4> kStateNames{"running", "succeeded", "failed", "canceled"};

}  // namespace

std::string_view name_of(OperationKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }
std::string_view name_of(OperationState state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<OperationKind> parse_operation_kind(std::string_view name) {
  return parse_enum<OperationKind>(kKindNames, name);
}

std::optional<OperationState> parse_operation_state(std::string_view name) {
  return parse_enum<OperationState>(kStateNames, name);
}

}  // namespace airlock
