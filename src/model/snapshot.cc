#include "model/snapshot.h"

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 4> kKindNames{"checkpoint", "periodic", "suspend", "fork"};

}  // namespace

std::string_view name_of(SnapshotKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::optional<SnapshotKind> parse_snapshot_kind(std::string_view name) {
  return parse_enum<SnapshotKind>(kKindNames, name);
}

Result<> validate_label(std::string_view label) {
  if (label.empty()) return invalid_field("label", "must not be empty");
  if (SnapshotId::parse(label)) return invalid_field("label", "must not be a snapshot's id");
  return check_text("label", label, kMostLabelBytes);
}

Failure no_such_snapshot(std::string_view name) {
  return fail(Code::kNotFound, "there is no snapshot {}", name);
}

}  // namespace airlock
