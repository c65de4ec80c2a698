#include "cluster/placement.h"

#include <tuple>

namespace airlock::cluster {
namespace {

// As parts of a node's memory. They are small, so that a popular template spreads before it fills a node.
constexpr double kWorthOfSnapshot = 0.25;
constexpr double kWorthOfTemplate = 0.15;

uint64_t moved(uint64_t mib, int64_t by) {
  return static_cast<uint64_t>(std::max<int64_t>(static_cast<int64_t>(mib) + by, 0));
}

double appeal_of(const Member& member, const link::Abilities& abilities, const Wish& wish) {
  const NodeRoom room = member.room();
  const bool has_template = wish.template_digest == abilities.base.digest ||
                            std::ranges::count(abilities.cached_templates, wish.template_digest) > 0;
  return static_cast<double>(room.free_memory_mib()) /
             static_cast<double>(std::max<uint64_t>(room.memory_mib, 1)) +
         (member.row.id == wish.snapshot_home ? kWorthOfSnapshot : 0) + (has_template ? kWorthOfTemplate : 0);
}

}  // namespace

NodeRoom Member::room() const {
  NodeRoom room = report.abilities ? report.abilities->room : NodeRoom{};
  room.promised_memory_mib = moved(room.promised_memory_mib, placed_memory_mib);
  room.promised_disk_mib = moved(room.promised_disk_mib, placed_disk_mib);
  return room;
}

const Member* choose_node(const Members& members, const Wish& wish) {
  const auto home = members.find(wish.snapshot_home);
  const std::optional<link::Abilities> nothing;
  const auto& at_home = home == members.end() ? nothing : home->second.report.abilities;

  const Member* best = nullptr;
  std::tuple<bool, bool, double> best_rank;
  for (const auto& [id, member] : members) {
    const auto& abilities = member.report.abilities;
    if (!abilities || !member.is_open() || wish.passed_over.contains(id) ||
        wish.incompatible.contains(abilities->compatibility) ||
        member.room().free_memory_mib() < wish.resources.memory_mib ||
        member.room().free_disk_mib() < wish.resources.disk_mib) {
      continue;
    }
    const std::tuple rank{member.health == NodeHealth::kReady,
                          at_home && at_home->compatibility == abilities->compatibility,
                          appeal_of(member, *abilities, wish)};
    if (best != nullptr && rank <= best_rank) continue;
    best = &member;
    best_rank = rank;
  }
  return best;
}

}  // namespace airlock::cluster
