#include "link/performer.h"

#include <set>

#include "base/defer.h"

namespace airlock::link {
namespace {

using enum Verb;

std::string key_of(SandboxRef life) { return fmt::format("{}.{}", life.id.uuid.hex(), life.generation); }

}  // namespace

bool Performer::may_be_cancelled(Verb verb) {
  return verb == kCreate || verb == kPrepare || verb == kWaitForExit || verb == kWaitForDecisions;
}

Task<Reply> Performer::perform(Call call, Node::Output output) {
  Reply reply{.id = call.id};
  if (auto done = co_await dispatch(call, std::move(output), reply); !done)
    reply.error = std::move(done).error();
  co_return reply;
}

Task<Result<>> Performer::dispatch(const Call& call, Node::Output output, Reply& reply) {
  const StoredSnapshot snapshot{call.tenant, call.snapshot};
  switch (call.verb) {
    case kPing:
      break;
    case kReserve:
      reply.reserved = co_await node_.reserve(call.template_digest, call.resources);
      break;
    case kPrepare: {
      const auto* const from = std::get_if<FromTemplate>(&call.origin);
      if (from == nullptr || !from->release) co_return fail(Code::kInvalid, "only a release can be prepared");
      co_return co_await node_.prepare(call.tenant, call.template_digest, call.resources, *from->release,
                                       std::move(output));
    }
    case kWaitForExit:
      co_return Failure{co_await node_.wait_for_exit(call.sandbox)};
    case kSetGrant: {
      const auto turn = co_await grants_.lock(key_of(call.sandbox));
      co_return co_await node_.set_grant(call.sandbox, call.grant);
    }
    case kTakeDecisions:
      reply.decisions = co_await node_.take_decisions(call.sandbox);
      // No more fit in a reply.
      if (reply.decisions.size() > egress::kMostPendingDecisions) {
        egress::Decision rest{
            .time = reply.decisions.back().time, .kind = egress::Decision::Kind::kDropped, .count = 0};
        for (; reply.decisions.size() >= egress::kMostPendingDecisions; reply.decisions.pop_back()) {
          rest.count += reply.decisions.back().count;
        }
        reply.decisions.push_back(std::move(rest));
      }
      break;
    case kWaitForDecisions:
      co_return co_await node_.wait_for_decisions(call.sandbox);
    case kCpuTime: {
      CO_TRY(reply.cpu_time, co_await node_.cpu_time(call.sandbox));
      break;
    }
    case kList: {
      CO_TRY(reply.lives, co_await node_.list());
      break;
    }
    case kStoredBytes: {
      CO_TRY(reply.stored_bytes, co_await node_.stored_bytes());
      break;
    }
    case kVerifySnapshot:
      co_return co_await node_.verify_snapshot(snapshot);
    case kRemoveSnapshot:
      co_return co_await node_.remove_snapshot(snapshot);
    default:
      co_return co_await change(call, reply);
  }
  co_return Result<>{};
}

Task<Result<>> Performer::change(const Call& call, Reply& reply) {
  const auto turn = co_await changes_.lock(key_of(call.sandbox));
  switch (call.verb) {
    case kCreate:
      co_return co_await create(call.launch());
    case kPause:
      co_return co_await node_.pause(call.sandbox);
    case kResume:
      co_return co_await node_.resume(call.sandbox);
    case kStop:
      co_return co_await node_.stop(call.sandbox);
    case kCapture: {
      CO_TRY(reply.size, co_await node_.capture(call.capture()));
      co_return Result<>{};
    }
    case kDestroy:
      CO_TRY(co_await node_.destroy(call.sandbox));
      unlisted_.erase(call.sandbox);
      co_return Result<>{};
    default:
      co_return fail(Code::kUnsupported, "this node does not know call {}; upgrade it",
                     static_cast<int>(call.verb));
  }
}

// A life that is there already is from an earlier try. If that has lost its VM, nobody has used it.
Task<Result<>> Performer::create(SandboxLaunch launch) {
  const SandboxRef ref = launch.sandbox;
  CO_TRY(auto lives, co_await node_.list());
  const auto earlier = std::ranges::find(lives, ref, &Life::sandbox);
  if (earlier != lives.end() ? earlier->has_vm : unlisted_.contains(ref)) co_return Result<>{};
  if (earlier != lives.end()) {
    CO_TRY(co_await node_.destroy(ref));
    CO_TRY(lives, co_await node_.list());
  }

  unlisted_[ref] = launch.resources;
  Defer forget{[&] { unlisted_.erase(ref); }};
  const NodeRoom room = room_beside(lives);
  if (room.promised_memory_mib > room.memory_mib) {
    co_return fail(Code::kNoCapacity, "no room for {} MiB of memory", launch.resources.memory_mib);
  }
  if (room.promised_disk_mib > room.disk_mib && !std::holds_alternative<FromDisk>(launch.origin)) {
    co_return fail(Code::kNoCapacity, "no room for a disk of {} MiB", launch.resources.disk_mib);
  }
  const bool is_builder = launch.is_builder;
  CO_TRY(co_await node_.create(std::move(launch)));
  if (is_builder) forget.dismiss();
  co_return Result<>{};
}

Task<Result<NodeRoom>> Performer::room() {
  CO_TRY(const auto lives, co_await node_.list());
  co_return room_beside(lives);
}

// The lives of one sandbox count once: one is about to replace the other.
NodeRoom Performer::room_beside(const std::vector<Life>& lives) const {
  NodeRoom room = capacity_;
  std::set<SandboxId> with_disks;
  std::set<SandboxId> with_vms;
  const auto count = [&](SandboxId id, Resources size, bool has_vm) {
    if (with_disks.insert(id).second) room.promised_disk_mib += size.disk_mib;
    if (has_vm && with_vms.insert(id).second) room.promised_memory_mib += size.memory_mib;
  };
  for (const auto& [ref, size] : unlisted_) count(ref.id, size, true);
  for (const Life& life : lives) count(life.sandbox.id, life.resources, life.has_vm);
  return room;
}

}  // namespace airlock::link
