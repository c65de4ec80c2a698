// The calls that concern only the bucket, which every node can reach.
#include "cluster/remote_nodes.h"

namespace airlock::cluster {
namespace {

using link::Verb;

constexpr Duration kTimeToMeasure = 30s;

}  // namespace

Wish RemoteNodes::wish_for(SnapshotId snapshot) const {
  const auto home = snapshot_homes_.find(snapshot);
  return {.snapshot_home = home == snapshot_homes_.end() ? "" : home->second};
}

// A cordoned node still helps with these, if no open one can.
Task<Result<link::Reply>> RemoteNodes::ask_any(Wish wish, link::Call call, Output output) {
  const auto is_left = [&](const auto& entry) {
    return entry.second.health == NodeHealth::kReady && !wish.passed_over.contains(entry.first);
  };
  for (Time deadline = clock_.now() + patience_; !is_closed_;) {
    const Member* member = choose_node(roster_.members(), wish);
    if (const auto other = std::ranges::find_if(roster_.members(), is_left);
        member == nullptr && other != roster_.members().end()) {
      member = &other->second;
    }
    if (member == nullptr) {
      if (clock_.now() >= deadline) break;
      co_await race(changed_.wait(), clock_.sleep(deadline - clock_.now()));
      wish.passed_over.clear();
      continue;
    }
    const std::string node = member->row.id;
    wish.passed_over.insert(node);
    const auto session = co_await answers(node) ? link_to(node)->present_session() : nullptr;
    auto reply = session ? co_await session->call(call, output) : std::nullopt;
    // The call may have used up the patience, and the node's server may only be restarting.
    if (session && !reply) deadline = clock_.now() + std::max(patience_, roster_.lease() / 3);
    if (!reply) continue;
    CO_TRY(reply->outcome());
    co_return *std::move(reply);
  }
  co_return fail(Code::kUnavailable, "no node answers");
}

Task<Result<>> RemoteNodes::prepare(TenantId tenant, std::string digest, Resources resources,
                                    ReleaseImage release, Output output) {
  Wish wish = wish_for(release.layer);
  wish.resources = resources;
  const link::Call call = link::Call::of(Verb::kPrepare, {.tenant = std::move(tenant),
                                                          .template_digest = std::move(digest),
                                                          .resources = resources,
                                                          .origin = FromTemplate{std::move(release)}});
  CO_TRY(co_await ask_any(std::move(wish), call, std::move(output)));
  co_return Result<>{};
}

Task<Result<std::vector<StoredSnapshot>>> RemoteNodes::list_snapshots() {
  co_return fail(Code::kUnsupported, "a cluster's snapshots are known by their rows");
}

Task<Result<std::map<TenantId, uint64_t>>> RemoteNodes::stored_bytes() {
  if (!roster_.has_ready_node()) co_return fail(Code::kUnavailable, "no node is ready");
  CO_TRY(link::Reply reply, co_await with_deadline(clock_, kTimeToMeasure, "measure the bucket",
                                                   ask_any({}, {.verb = Verb::kStoredBytes})));
  co_return std::move(reply.stored_bytes);
}

Task<Result<>> RemoteNodes::verify_snapshot(StoredSnapshot snapshot) {
  CO_TRY(
      co_await ask_any(wish_for(snapshot.id),
                       {.verb = Verb::kVerifySnapshot, .tenant = snapshot.tenant, .snapshot = snapshot.id}));
  co_return Result<>{};
}

// The restores need not be on one node, and each is checked where it goes.
Task<Result<>> RemoteNodes::check_room(StoredSnapshot /*snapshot*/, size_t /*restores*/) {
  co_return Result<>{};
}

Task<Result<>> RemoteNodes::remove_snapshot(StoredSnapshot snapshot) {
  CO_TRY(
      co_await ask_any(wish_for(snapshot.id),
                       {.verb = Verb::kRemoveSnapshot, .tenant = snapshot.tenant, .snapshot = snapshot.id}));
  snapshot_homes_.erase(snapshot.id);
  co_return Result<>{};
}

}  // namespace airlock::cluster
