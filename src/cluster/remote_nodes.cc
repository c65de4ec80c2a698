// Making and unmaking lives.
#include "cluster/remote_nodes.h"

#include "base/defer.h"
#include "base/log.h"
#include "control/admission.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

using link::Verb;
using store::Database;
using store::Survives;

// A life that has a row on a silent node waits for that until it is lost. So a node must answer first.
constexpr Duration kTimeToAnswer = 2s;

constexpr Duration kRetryDelay = 5s;
constexpr size_t kMostReservations = 4096;

bool may_fit_elsewhere(const Error& error) {
  return error.code == Code::kNoCapacity || error.code == Code::kNoSpace || is_node_lost(error);
}

}  // namespace

RemoteNodes::RemoteNodes(const Executor& executor, store::Store& store, store::Tenure tenure, Roster& roster,
                         const link::Trust& trust, Clock& clock, Duration patience)
    : store_{store},
      tenure_{tenure},
      roster_{roster},
      trust_{trust},
      clock_{clock},
      patience_{patience},
      tasks_{executor} {
  tasks_.spawn(follow_roster());
}

void RemoteNodes::close() {
  is_closed_ = true;
  for (const auto& [node, link] : links_) link->close();
  changed_.notify_all();
}

Task<> RemoteNodes::follow_roster() {
  while (true) {
    co_await roster_.wait_for_reading();
    for (const auto& [node, link] : links_) link->notice();
    std::erase_if(links_, [](const auto& entry) { return entry.second.use_count() == 1; });
    changed_.notify_all();
  }
}

std::shared_ptr<NodeLink> RemoteNodes::link_to(const std::string& node) {
  std::shared_ptr<NodeLink>& link = links_[node];
  if (!link) {
    link = std::make_shared<NodeLink>(NodeLink::Means{roster_, trust_, clock_, tasks_},
                                      link::Fence{node, static_cast<uint32_t>(tenure_.shard), tenure_.epoch});
  }
  if (is_closed_) link->close();
  return link;
}

Result<RemoteNodes::Held> RemoteNodes::find(SandboxRef sandbox) const {
  for (auto [next, end] = lives_.equal_range(sandbox.id); next != end; ++next) {
    if (next->second->row.sandbox == sandbox && !next->second->row.is_doomed) return next->second;
  }
  return fail(Code::kNotFound, "no node has anything of {}", sandbox.id.text());
}

RemoteNodes::Held RemoteNodes::add(store::LifeRow row) {
  auto life = std::make_shared<Placed>();
  life->link = link_to(row.node);
  life->row = std::move(row);
  lives_.emplace(life->row.sandbox.id, life);
  return life;
}

Task<Result<std::vector<Life>>> RemoteNodes::list() {
  std::vector<Life> lives;
  for (const auto& [id, life] : lives_) {
    if (life->row.is_doomed || life->is_in_doubt) continue;
    lives.push_back({.sandbox = life->row.sandbox, .has_vm = life->has_vm});
  }
  co_return lives;
}

std::vector<RemoteNodes::Evacuee> RemoteNodes::on_draining_nodes() const {
  std::set<std::string> draining;
  for (const auto& [id, member] : roster_.members()) {
    if (member.row.mode == NodeMode::kDraining && member.health == NodeHealth::kReady) draining.insert(id);
  }
  std::vector<Evacuee> found;
  if (draining.empty()) return found;
  for (const auto& [id, life] : lives_) {
    if (!life->row.is_doomed && draining.contains(life->row.node)) found.push_back({life->row.tenant, id});
  }
  return found;
}

std::optional<Isolation> RemoteNodes::isolation_of(SandboxRef sandbox) const {
  const auto life = find(sandbox);
  return life ? (*life)->isolation : std::nullopt;
}

Task<SandboxId> RemoteNodes::reserve(std::string template_digest, Resources resources) {
  const Member* const member =
      choose_node(roster_.members(), {.resources = resources, .template_digest = template_digest});
  if (member == nullptr) co_return SandboxId::random();
  const std::string node = member->row.id;
  roster_.note_placed(node, resources, 1);  // So that a burst spreads.
  const auto reply = co_await with_deadline(
      clock_, kTimeToAnswer, "reserve",
      link_to(node)->ask(
          {.verb = Verb::kReserve, .template_digest = std::move(template_digest), .resources = resources}));
  if (!reply || lives_.contains(reply->reserved)) co_return SandboxId::random();
  if (reserved_.size() >= kMostReservations) reserved_.clear();
  reserved_[reply->reserved] = node;
  co_return reply->reserved;
}

Task<bool> RemoteNodes::answers(std::string node) {
  co_return (co_await with_deadline(clock_, kTimeToAnswer, "ping", link_to(node)->ask({.verb = Verb::kPing})))
      .has_value();
}

Task<Result<>> RemoteNodes::wait_for_the_doomed(SandboxId sandbox) {
  while (!is_closed_) {
    const auto [first, end] = lives_.equal_range(sandbox);
    const auto undead = std::find_if(first, end, [&](const auto& entry) {
      return entry.second->row.is_doomed && !roster_.is_lost(entry.second->row.node);
    });
    if (undead == end) co_return Result<>{};
    if (const auto& fault = undead->second->fault) co_return while_doing("destroy its last VM", *fault);
    co_await changed_.wait();
  }
  co_return control::shutting_down();
}

// The node that it has to be on, if any.
Result<std::optional<std::string>> RemoteNodes::bound_node(const SandboxLaunch& launch) const {
  if (const auto* const from = std::get_if<FromDisk>(&launch.origin)) {
    TRY(const Held earlier, find({launch.sandbox.id, from->generation}));
    if (!roster_.is_lost(earlier->row.node)) return earlier->row.node;
    return fail(Code::kConflict,
                "its disk is on a node that is lost; wait for that, or roll back to a checkpoint");
  }
  for (auto [next, end] = lives_.equal_range(launch.sandbox.id); next != end; ++next) {
    const Placed& sibling = *next->second;
    if (sibling.has_vm && !roster_.is_lost(sibling.row.node)) return sibling.row.node;
  }
  return std::nullopt;
}

Task<Result<>> RemoteNodes::create(SandboxLaunch launch) {
  const auto* const snapshot = std::get_if<FromSnapshot>(&launch.origin);
  Wish wish = snapshot != nullptr ? wish_for(snapshot->id) : Wish{};
  wish.resources = launch.resources;
  wish.template_digest = launch.template_digest;
  std::optional<std::string> next;  // A node that has just answered.
  if (auto reservation = reserved_.extract(launch.sandbox.id)) next = std::move(reservation.mapped());

  Result<> refusal = fail(Code::kNoCapacity, "no node has room for {} MiB of memory and {} MiB of disk",
                          launch.resources.memory_mib, launch.resources.disk_mib);
  for (Time deadline = clock_.now() + patience_;;) {
    CO_TRY(co_await wait_for_the_doomed(launch.sandbox.id));
    if (!bound_node(launch))
      CO_TRY(co_await roster_.refresh());  // Another replica may have said that it is back.
    CO_TRY(const auto bound, bound_node(launch));
    if (bound || next) {
      const std::string node = bound ? *bound : *next;
      next.reset();
      const Result<> created = co_await create_on(node, launch);
      if (created || (bound && !is_node_lost(created.error()))) co_return created;
      const Member* const member = roster_.find(node);
      const bool cannot_load = snapshot != nullptr && created.error().code == Code::kConflict;
      if (!cannot_load && !may_fit_elsewhere(created.error())) co_return created;
      if (is_node_lost(created.error())) deadline = clock_.now() + patience_;
      if (!is_node_lost(created.error())) refusal = created;
      if (cannot_load && member != nullptr && member->report.abilities) {
        wish.incompatible.insert(member->report.abilities->compatibility);
      }
      wish.passed_over.insert(node);
    } else if (const Member* const member = choose_node(roster_.members(), wish)) {
      const std::string node = member->row.id;
      roster_.note_placed(node, launch.resources, 1);
      if (co_await answers(node)) next = node;
      wish.passed_over.insert(node);
    } else if (clock_.now() >= deadline || refusal.error().code == Code::kConflict) {
      co_return refusal;
    } else {
      co_await race(changed_.wait(), clock_.sleep(deadline - clock_.now()));
      wish.passed_over.clear();
    }
  }
}

Task<Result<>> RemoteNodes::create_on(std::string node, SandboxLaunch launch) {
  const Held begun = find(launch.sandbox).value_or(nullptr);  // By the last owner.
  if (begun && begun->row.node != node) doom(begun);          // That node is lost.
  const bool goes_on = begun && begun->row.node == node;
  const Held life = goes_on ? begun : add({.tenant = launch.tenant, .sandbox = launch.sandbox, .node = node});
  Defer undo{[&] { doom(life); }};
  life->is_in_doubt = life->has_vm = false;
  life->resources = launch.resources;
  if (const Member* const member = roster_.find(node); member != nullptr && member->report.abilities) {
    life->isolation = member->report.abilities->isolation;
    const auto* const from = std::get_if<FromTemplate>(&launch.origin);
    if (from != nullptr && !from->release) launch.template_digest = member->report.abilities->base.digest;
  }
  CO_TRY(co_await store_.write(Survives::kPowerCut,
                               [row = life->row](Database& db) { return store::put_life(db, row); }));
  life->grant = launch.grant;
  life->is_paused = false;
  CO_TRY(co_await ask(life, link::Call::of(Verb::kCreate, std::move(launch))));
  life->has_vm = true;
  if (goes_on) life->settled_in.reset();
  undo.dismiss();
  co_return Result<>{};
}

Task<Result<>> RemoteNodes::destroy(SandboxRef sandbox) {
  const Held life = find(sandbox).value_or(nullptr);
  if (!life) co_return Result<>{};
  life->is_leaving = true;
  const auto destroyed = co_await ask_unless_taking_over(life, Verb::kDestroy);
  if (destroyed) roster_.note_placed(life->row.node, life->resources, -1);
  if (destroyed && co_await erase(life)) co_return Result<>{};
  if (!destroyed && !is_taking_over_ && !is_node_lost(destroyed.error()))
    co_return Failure{destroyed.error()};
  doom(life);
  co_return Result<>{};
}

Task<Result<>> RemoteNodes::erase(Held life) {
  CO_TRY(co_await store_.write(Survives::kCrash,
                               [row = life->row](Database& db) { return store::erase_life(db, row); }));
  const auto [first, end] = lives_.equal_range(life->row.sandbox.id);
  const auto found = std::find_if(first, end, [&](const auto& entry) { return entry.second == life; });
  if (found != end) lives_.erase(found);
  if (life->row.is_doomed) changed_.notify_all();
  co_return Result<>{};
}

void RemoteNodes::doom(const Held& life) {
  life->row.is_doomed = life->is_leaving = true;
  if (!is_closed_) tasks_.spawn(reap(life));
}

// If its mark is never written, the next owner still finds that the sandbox has no use for it.
Task<> RemoteNodes::reap(Held life) {
  std::ignore = co_await store_.write(Survives::kCrash,
                                      [row = life->row](Database& db) { return store::put_life(db, row); });
  const std::string& node = life->row.node;
  while (!is_closed_) {
    while (roster_.find(node) != nullptr && roster_.is_lost(node)) co_await changed_.wait();
    const auto destroyed = co_await ask(life, {.verb = Verb::kDestroy});
    if ((destroyed || roster_.find(node) == nullptr) && co_await erase(life)) co_return;
    life->fault.reset();
    if (!destroyed && !is_node_lost(destroyed.error()) && !is_closed_) {
      log::error("destroy an old life of {}: {}", life->row.sandbox.id.text(), destroyed.error().message);
      life->fault = destroyed.error();
    }
    co_await clock_.sleep(kRetryDelay);
  }
}

}  // namespace airlock::cluster
