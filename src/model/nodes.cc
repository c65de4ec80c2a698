#include "model/nodes.h"

#include <array>

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 3> kModes{"open", "cordoned", "draining"};
constexpr std::array<std::string_view, 4> kHealths{"starting", "ready", "silent", "lost"};

}  // namespace

std::string_view name_of(NodeMode mode) { return kModes.at(static_cast<size_t>(mode)); }
std::string_view name_of(NodeHealth health) { return kHealths.at(static_cast<size_t>(health)); }
std::optional<NodeMode> parse_node_mode(std::string_view name) { return parse_enum<NodeMode>(kModes, name); }

}  // namespace airlock
