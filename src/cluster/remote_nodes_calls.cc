// The calls that are passed on to a life's node.
#include "base/log.h"
#include "cluster/remote_nodes.h"
#include "model/egress_log.h"

namespace airlock::cluster {
namespace {

using link::Call;
using link::Reply;
using link::Verb;

constexpr Duration kTimeToDial = 1min;  // Through an outage, or a capture that the node waits for.
constexpr Duration kTimeToGrant = 15s;
constexpr Duration kTimeToTell = 3s;  // For what is asked again anyway.
constexpr Duration kTimeToTakeOver = 20s;
constexpr Duration kPauseBetweenDials = 200ms;
constexpr size_t kMostSnapshotHomes = 65'536;

Task<Result<std::optional<Reply>>> call_once(std::shared_ptr<link::Session> session, Call call) {
  co_return co_await session->call(std::move(call));
}

}  // namespace

// If the VM has ended, both calls fail, and wait_for_exit says why.
Task<Result<std::shared_ptr<link::Session>>> RemoteNodes::settled_session(Held life) {
  const SandboxRef ref = life->row.sandbox;
  while (true) {
    CO_TRY(auto session, co_await life->link->session());
    if (life->settled_in.lock() == session) co_return session;
    const Mutex::Lock turn = co_await life->settling.lock();
    const auto is_wanted = [&] {
      return life->settled_in.lock() != session && life->has_vm && !life->is_leaving;
    };
    if (is_wanted() && life->grant) {
      co_await session->call({.verb = Verb::kSetGrant, .sandbox = ref, .grant = *life->grant});
    }
    if (is_wanted() && life->is_paused) {
      co_await session->call({.verb = *life->is_paused ? Verb::kPause : Verb::kResume, .sandbox = ref});
    }
    if (!session->is_broken()) life->settled_in = session;
  }
}

Task<Result<Reply>> RemoteNodes::ask(Held life, Call call) {
  call.sandbox = life->row.sandbox;
  for (bool is_repeated = false;; is_repeated = true) {
    CO_TRY(const auto session, co_await settled_session(life));
    if (call.verb == Verb::kSetGrant) call.grant = life->grant.value_or(egress::Grant{});
    call.replaces = call.replaces || is_repeated;
    auto reply = co_await session->call(call);
    if (!reply) continue;
    // It may have found the VM that the node's last server made.
    if (is_repeated && call.verb == Verb::kCreate) life->settled_in.reset();
    CO_TRY(reply->outcome());
    co_return *std::move(reply);
  }
}

Task<Result<Reply>> RemoteNodes::ask_unless_taking_over(Held life, Verb verb) {
  if (!is_taking_over_) co_return co_await ask(life, {.verb = verb});
  if (!life->link->present_session()) co_return fail(Code::kTimeout, "its node does not answer");
  co_return co_await with_deadline(clock_, kTimeToTakeOver, "hear from its node", ask(life, {.verb = verb}));
}

Task<Result<std::unique_ptr<Duplex>>> RemoteNodes::open_stream(Call call) {
  CO_TRY(const Held life, find(call.sandbox));
  while (true) {
    CO_TRY(co_await settled_session(life));
    CO_TRY(auto stream, co_await life->link->open_stream(call));
    if (stream) co_return std::move(stream);
    co_await clock_.sleep(kPauseBetweenDials);
  }
}

Task<Result<std::unique_ptr<Duplex>>> RemoteNodes::dial_port(SandboxRef sandbox, uint16_t port) {
  return with_deadline(clock_, kTimeToDial, "reach the sandbox's node",
                       open_stream({.verb = Verb::kDialPort, .sandbox = sandbox, .number = port}));
}

Task<Result<std::unique_ptr<Stream>>> RemoteNodes::dial(SandboxRef sandbox) {
  CO_TRY(auto stream, co_await with_deadline(clock_, kTimeToDial, "reach the sandbox's node",
                                             open_stream({.verb = Verb::kDial, .sandbox = sandbox})));
  co_return std::move(stream);
}

Task<Error> RemoteNodes::wait_for_exit(SandboxRef sandbox) {
  const auto life = find(sandbox);
  if (!life) co_return life.error();
  const auto ended = co_await ask(*life, {.verb = Verb::kWaitForExit});
  (*life)->has_vm = false;
  co_return ended ? Error{.message = "its VM has ended"} : ended.error();
}

Task<Result<>> RemoteNodes::deliver_grant(Held life) {
  const auto set = co_await ask(std::move(life), {.verb = Verb::kSetGrant});
  if (set || is_node_lost(set.error())) co_return Result<>{};
  co_return Failure{set.error()};
}

Task<Result<>> RemoteNodes::set_grant(SandboxRef sandbox, egress::Grant grant) {
  const Held life = find(sandbox).value_or(nullptr);
  if (!life) co_return Result<>{};
  life->grant = std::move(grant);
  life->granting.ask(tasks_, [this, life] { return deliver_grant(life); });
  if (is_taking_over_ && !life->link->present_session()) co_return Result<>{};
  co_return co_await with_deadline(clock_, kTimeToGrant, "hear from its node", life->granting.wait());
}

// They stay on a node that cannot be reached. Only those that were on their way can be lost.
Task<std::vector<egress::Decision>> RemoteNodes::take_decisions(SandboxRef sandbox) {
  const Held life = find(sandbox).value_or(nullptr);
  const auto session = life ? life->link->present_session() : nullptr;
  if (!session) co_return std::vector<egress::Decision>{};
  auto taken = co_await with_deadline(clock_, kTimeToGrant, "take decisions",
                                      call_once(session, {.verb = Verb::kTakeDecisions, .sandbox = sandbox}));
  if (auto reply = std::move(taken).value_or(std::nullopt)) co_return std::move(reply->decisions);
  if (life->grant == egress::Grant{}) co_return std::vector<egress::Decision>{};
  co_return std::vector{gap_in_log(clock_.now(), "the connection to its node broke")};
}

Task<Result<>> RemoteNodes::wait_for_decisions(SandboxRef sandbox) {
  CO_TRY(const Held life, find(sandbox));
  CO_TRY(co_await ask(life, {.verb = Verb::kWaitForDecisions}));
  co_return Result<>{};
}

Task<Result<Duration>> RemoteNodes::cpu_time(SandboxRef sandbox) {
  CO_TRY(const Held life, find(sandbox));
  const Member* const member = roster_.find(life->row.node);
  if (member == nullptr || member->health != NodeHealth::kReady || !life->link->present_session()) {
    co_return fail(Code::kUnavailable, "its node does not answer");
  }
  CO_TRY(const Reply reply, co_await with_deadline(clock_, kTimeToTell, "hear from its node",
                                                   ask(life, {.verb = Verb::kCpuTime})));
  co_return reply.cpu_time;
}

Task<Result<>> RemoteNodes::set_paused(SandboxRef sandbox, bool is_paused) {
  CO_TRY(const Held life, find(sandbox));
  const auto done = co_await ask_unless_taking_over(life, is_paused ? Verb::kPause : Verb::kResume);
  const bool is_put_off =
      !done && is_taking_over_ && (done.error().code == Code::kTimeout || is_node_lost(done.error()));
  if (!done && !is_put_off) co_return Failure{done.error()};
  if (is_put_off) life->settled_in.reset();
  life->is_paused = is_paused;
  co_return Result<>{};
}

Task<Result<SnapshotSize>> RemoteNodes::capture(CaptureRequest request) {
  CO_TRY(const Held life, find(request.sandbox));
  CO_TRY(const Reply reply, co_await ask(life, Call::of(request)));
  if (request.then_pause) life->is_paused = true;
  if (snapshot_homes_.size() >= kMostSnapshotHomes) snapshot_homes_.clear();
  snapshot_homes_[request.id] = life->row.node;
  co_return reply.size;
}

// The VMs of a node that is lost never run again.
Task<Result<>> RemoteNodes::stop(SandboxRef sandbox) {
  CO_TRY(const Held life, find(sandbox));
  const auto stopped = co_await ask_unless_taking_over(life, Verb::kStop);
  if (!stopped && !is_node_lost(stopped.error())) co_return Failure{stopped.error()};
  life->has_vm = false;
  co_return Result<>{};
}

}  // namespace airlock::cluster
