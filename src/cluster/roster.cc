#include "cluster/roster.h"

#include "base/log.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

using store::Database;
using store::Survives;

constexpr uint64_t kBoundless = uint64_t{1} << 40;

NodeHealth health_of(const Member& member) {
  if (member.row.is_lost) return NodeHealth::kLost;
  if (member.silence > std::max<Duration>(member.report.lease / 10, 3s)) return NodeHealth::kSilent;
  return member.report.abilities ? NodeHealth::kReady : NodeHealth::kStarting;
}

bool is_ready_and_open(const Member& member) {
  return member.health == NodeHealth::kReady && member.is_open();
}

NodeStatus status_of(const Member& member, int64_t lives) {
  const auto& abilities = member.report.abilities;
  return {.id = member.row.id,
          .name = member.row.name,
          .address = member.row.address,
          .version = member.report.version,
          .mode = member.row.mode,
          .health = member.health,
          .isolation = abilities ? std::optional{abilities->isolation} : std::nullopt,
          .vmm_version = abilities ? abilities->vmm_version : "",
          .room = member.room(),
          .sandboxes = lives,
          .renewed_at = member.row.renewed_at};
}

}  // namespace

NodeInfo Roster::info_before_any_node() {
  return {.id = "cluster",
          .memory_mib = kBoundless,
          .disk_mib = kBoundless,
          .templates = {{.name = "base", .aliases = {"seed"}, .resources = kDefaultResources}}};
}

// Silence is counted in sleeps, which no setting of a clock can shorten.
Task<> Roster::run() {
  const Duration interval = std::min<Duration>(link::renewal_interval(lease_), 1s);
  while (true) {
    co_await clock_.sleep(interval);
    if (!co_await read(interval)) continue;
    co_await check_that_nodes_can_renew();
    std::vector<store::NodeRow> overdue;
    for (const auto& [id, member] : members_) {
      if (!member.row.is_lost && member.silence >= member.report.lease) overdue.push_back(member.row);
    }
    for (store::NodeRow& row : overdue) co_await give_up(std::move(row));
  }
}

// A database that is full answers a reading, and takes no renewal.
Task<> Roster::check_that_nodes_can_renew() {
  const auto is_silent = [](const auto& entry) { return entry.second.health == NodeHealth::kSilent; };
  if (std::ranges::none_of(members_, is_silent)) co_return;
  if (co_await store_.write(Survives::kCrash,
                            [](Database& db) { return store::put_setting(db, "probe", ""); }))
    co_return;
  for (auto& [id, member] : members_) member.silence = {};
}

// No node can renew while the database is away, so the count begins again when that is back.
Task<Result<>> Roster::read(Duration since_last) {
  int64_t connection = -1;
  auto rows = co_await store_.read([&](Database& db) {
    connection = db.connections();
    return store::read_nodes(db);
  });
  if (std::exchange(connection_, rows ? connection : -1) != connection || !rows) {
    for (auto& [id, member] : members_) member.silence = {};
    since_last = {};
  }
  if (!rows) co_return Failure{rows.error()};
  take_in(*std::move(rows), since_last);
  choose_info();
  was_read_.notify_all();
  co_return Result<>{};
}

void Roster::take_in(std::vector<store::NodeRow> rows, Duration since_last) {
  Members earlier = std::exchange(members_, {});
  for (store::NodeRow& row : rows) {
    auto known = earlier.extract(row.id);
    const auto health_before = known ? std::optional{known.mapped().health} : std::nullopt;
    Member& member = members_[row.id];
    if (known && known.mapped().row.renewed_at == row.renewed_at) {
      member = std::move(known.mapped());
      member.silence += since_last;
    } else {
      member.report = link::parse_report(row.report).value_or(link::Report{});
      if (member.report.lease < link::kShortestLease) member.report.lease = lease_;
    }
    member.row = std::move(row);
    member.health = health_of(member);
    if (health_before && member.health != health_before) {
      log::write(member.health >= NodeHealth::kSilent ? log::Level::kWarning : log::Level::kInfo,
                 fmt::format("node {} is {}", member.row.name, name_of(member.health)));
    }
  }
}

// In the middle of an upgrade, `base` is the newest that a node has.
void Roster::choose_info() {
  const link::Abilities* newest = nullptr;
  for (const auto& [id, member] : members_) {
    const auto& abilities = member.report.abilities;
    if (!abilities || member.row.is_lost) continue;
    if (newest == nullptr || abilities->base.built_at > newest->base.built_at) newest = &*abilities;
  }
  if (newest == nullptr) return;
  info_.isolation = newest->isolation;
  info_.vmm_version = newest->vmm_version;
  info_.templates = {newest->base};
}

Task<> Roster::give_up(store::NodeRow seen) {
  const auto done =
      co_await store_.write(Survives::kPowerCut, [&](Database& db) { return store::give_up_node(db, seen); });
  if (done.value_or(false)) std::ignore = co_await refresh();
}

// A renewal that a crash of the database undoes does no harm, since the silences are then counted afresh.
Task<Result<link::Verdict>> Roster::renew(link::Renewal renewal) {
  renewal.report.lease = std::max(renewal.report.lease, lease_);
  const store::NodeRow row{.id = renewal.id,
                           .name = renewal.name,
                           .address = renewal.address,
                           .report = link::encode(renewal.report)};
  const auto first_ready =
      std::ranges::find(members_, NodeHealth::kReady, [](const auto& entry) { return entry.second.health; });
  link::Verdict verdict{.lease = lease_,
                        .collects = first_ready != members_.end() && first_ready->first == row.id};
  const Survives survives = renewal.forfeited_in ? Survives::kPowerCut : Survives::kCrash;
  CO_TRY(co_await store_.write(survives, [&](Database& db) -> Result<> {
    TRY(verdict.lost_in, store::renew_node(db, row, renewal.forfeited_in));
    TRY(const auto shards, store::read_shards(db));
    for (const store::ShardRow& shard : shards) verdict.epochs.push_back(shard.epoch);
    return {};
  }));
  co_return verdict;
}

const Member* Roster::find(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

bool Roster::is_lost(const std::string& id) const {
  const Member* const member = find(id);
  return member == nullptr || member->row.is_lost;
}

bool Roster::has_ready_node() const {
  return std::ranges::any_of(members_, [](const auto& entry) { return is_ready_and_open(entry.second); });
}

NodeRoom Roster::room() const {
  NodeRoom total;
  for (const auto& [id, member] : members_) {
    if (!is_ready_and_open(member)) continue;
    const NodeRoom room = member.room();
    total.memory_mib += room.memory_mib;
    total.disk_mib += room.disk_mib;
    total.promised_memory_mib += room.memory_mib - room.free_memory_mib();
    total.promised_disk_mib += room.disk_mib - room.free_disk_mib();
  }
  return total;
}

void Roster::note_placed(const std::string& id, Resources resources, int count) {
  const auto found = members_.find(id);
  if (found == members_.end()) return;
  found->second.placed_memory_mib += int64_t{resources.memory_mib} * count;
  found->second.placed_disk_mib += int64_t{resources.disk_mib} * count;
}

Task<Result<std::vector<NodeStatus>>> Roster::list() {
  CO_TRY(auto lives, co_await store_.read(&store::count_lives));
  CO_TRY(co_await refresh());
  std::vector<NodeStatus> nodes;
  nodes.reserve(members_.size());
  for (const auto& [id, member] : members_) nodes.push_back(status_of(member, lives[id]));
  std::ranges::sort(nodes, {}, [](const NodeStatus& node) { return std::tie(node.name, node.id); });
  co_return nodes;
}

Task<Result<NodeStatus>> Roster::look_up(std::string node) {
  CO_TRY(std::vector<NodeStatus> nodes, co_await list());
  const auto by_id = std::ranges::find(nodes, node, &NodeStatus::id);
  if (by_id != nodes.end()) co_return *by_id;
  std::erase_if(nodes, [&](const NodeStatus& each) { return each.name != node; });
  if (nodes.empty()) co_return fail(Code::kNotFound, "there is no such node");
  if (nodes.size() > 1)
    std::erase_if(nodes, [](const NodeStatus& each) { return each.health == NodeHealth::kLost; });
  if (nodes.size() != 1) co_return fail(Code::kConflict, "several nodes have the name {}; give an id", node);
  co_return nodes.front();
}

Task<Result<NodeStatus>> Roster::set_mode(std::string node, NodeMode mode) {
  CO_TRY(const NodeStatus before, co_await look_up(std::move(node)));
  const auto could_take_them = [&](const auto& entry) {
    return entry.first != before.id && is_ready_and_open(entry.second);
  };
  if (mode == NodeMode::kDraining && before.sandboxes > 0 &&
      std::ranges::none_of(members_, could_take_them)) {
    co_return fail(Code::kConflict, "no other node is open and ready to take the sandboxes of {}",
                   before.name);
  }
  CO_TRY(co_await store_.write(Survives::kPowerCut,
                               [&](Database& db) { return store::set_node_mode(db, before.id, mode); }));
  co_return co_await look_up(before.id);
}

Task<Result<>> Roster::forget(std::string node) {
  CO_TRY(const NodeStatus status, co_await look_up(std::move(node)));
  CO_TRY(const bool erased, co_await store_.write(Survives::kPowerCut, [&](Database& db) {
    return store::erase_node(db, status.id);
  }));
  if (!erased)
    co_return fail(Code::kConflict, "node {} is not lost; drain it and stop it first", status.name);
  co_return co_await refresh();
}

}  // namespace airlock::cluster
