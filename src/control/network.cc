#include "control/network.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/defer.h"
#include "base/log.h"
#include "control/fleet.h"
#include "control/sealing.h"
#include "model/egress_log.h"
#include "store/egress_log.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using egress::Decision;

Failure not_in_force(SandboxId id, const Error& why) {
  Failure failure = fail(
      Code::kUnavailable, "the change is stored, but sandbox {} {} until it can be applied: {}", id.text(),
      why.code == Code::kTimeout ? "may keep its old network" : "has no network", why.message);
  failure.error().details = {{"reason", "not_in_force"}};
  return failure;
}

}  // namespace

Network::Network(Fleet& fleet, TenantId tenant, SandboxId id, HeldPolicy policy, Listener listener)
    : fleet_{fleet},
      tenant_{std::move(tenant)},
      id_{id},
      policy_{std::move(policy)},
      listener_{std::move(listener)} {}

std::optional<egress::Document> Network::unsealed_policy() const {
  if (!policy_) return std::nullopt;
  return unseal(fleet_.grants.master_key(), tenant_, *policy_).value_or(*policy_);
}

void Network::notice(HeldPolicy policy, std::vector<egress::Credential> more_credentials) {
  policy_ = std::move(policy);
  more_credentials_ = std::move(more_credentials);
  refresh();
}

void Network::refresh() {
  launch_is_stale_ = is_launching_;
  enforcing_.ask(fleet_.tasks, [self = shared_from_this()] { return self->enforce(); });
}

Task<Result<>> Network::wait_until_in_force() {
  while (launch_is_stale_) co_await launch_ended_.wait();
  const Result<> enforced = co_await enforcing_.wait();
  if (!enforced) co_return not_in_force(id_, enforced.error());
  co_return Result<>{};
}

Task<Result<>> Network::enforce() {
  const Mutex::Lock lock = co_await granting_.lock();
  if (vms_.empty()) co_return Result<>{};
  auto grant = fleet_.grants.build(tenant_, policy_);
  if (grant) std::ranges::copy(more_credentials_, std::back_inserter(grant->credentials));
  Result<> outcome;
  if (!grant) outcome = Failure{grant.error()};
  fault_ = grant ? std::nullopt : std::optional{grant.error().message};

  for (const uint64_t generation : std::set{vms_}) {
    const Result<> set = co_await fleet_.node.set_grant({id_, generation}, grant.value_or(egress::Grant{}));
    if (outcome) outcome = set;
  }
  if (!outcome) log::error("apply the policy of sandbox {}: {}", id_.text(), outcome.error().message);
  co_return outcome;
}

Task<Result<>> Network::create(SandboxLaunch launch) {
  const uint64_t generation = launch.sandbox.generation;
  CO_TRY(launch.grant, fleet_.grants.build(tenant_, policy_));
  is_launching_ = true;
  const Defer ended{[this] {
    is_launching_ = false;
    if (launch_is_stale_) refresh();
    launch_ended_.notify_all();
  }};
  CO_TRY(co_await fleet_.node.create(std::move(launch)));
  fault_.reset();
  vms_.insert(generation);
  watch(generation);
  co_return Result<>{};
}

// A VM that cannot be given its grant is taken over all the same: its files and processes are still wanted.
Task<> Network::adopt(std::span<const Life> lives) {
  for (const Life& life : lives) {
    if (life.has_vm) vms_.insert(life.sandbox.generation);
  }
  std::ignore = co_await enforce();
  for (const uint64_t generation : vms_) watch(generation);
}

void Network::close() {
  policy_ = nullptr;
  vms_.clear();
  ++log_changes_;
  log_changed_.notify_all();
}

void Network::watch(uint64_t generation) {
  if (!fleet_.exit) fleet_.pumps.spawn(pump(shared_from_this(), generation));
}

Task<> Network::pump(std::shared_ptr<Network> self, uint64_t generation) {
  Fleet& fleet = self->fleet_;
  while (co_await fleet.node.wait_for_decisions({self->id_, generation})) {
    std::ignore = co_await self->collect_soon();
    co_await fleet.clock.sleep(kLogInterval);
  }
}

Task<> Network::catch_up() {
  if (vms_.empty() && !collecting_.is_under_way()) co_return;
  std::ignore = co_await with_deadline(fleet_.clock, kLongestCatchUp, "collect decisions", collect_soon());
}

Task<> Network::note_lost_vm() {
  if (!policy_) co_return;
  notes_.push_back(gap_in_log(fleet_.clock.now(), "the VM ended while no server ran"));
  std::ignore = co_await collect_soon();
}

Task<Result<>> Network::collect_soon() {
  collecting_.ask(fleet_.tasks, [self = shared_from_this()] { return self->collect(); });
  return collecting_.wait();
}

Task<std::vector<Decision>> Network::take_decisions() {
  std::vector<Decision> all = std::exchange(notes_, {});
  for (const uint64_t generation : std::set{vms_}) {
    for (Decision& decision : co_await fleet_.node.take_decisions({id_, generation})) {
      if (fault_ && decision.rule == "no policy") {  // Which is all that its gateway knows.
        decision.rule = "server: the policy cannot be applied";
        decision.detail = fault_->substr(0, egress::kLongestDecisionText);
      }
      all.push_back(std::move(decision));
    }
  }
  co_return all;
}

Task<Result<>> Network::collect() {
  std::vector<Decision> decisions = co_await take_decisions();
  if (listener_) listener_(decisions);
  if (listener_ || decisions.empty()) co_return Result<>{};
  if (unwritten_ > 0) {
    decisions.insert(decisions.begin(),
                     {.time = fleet_.clock.now(), .kind = Decision::Kind::kDropped, .count = unwritten_});
  }

  const Mutex::Lock turn = co_await fleet_.logging.lock();
  const Result<> written = co_await fleet_.store.write(store::Survives::kCrash, [&](store::Database& db) {
    return store::append_decisions(db, tenant_, id_, decisions);
  });
  const bool failed_before = std::exchange(unwritten_, 0) > 0;
  if (written) {
    ++log_changes_;
    log_changed_.notify_all();
  } else if (written.error().code != Code::kNotFound) {
    for (const Decision& decision : decisions) unwritten_ += decision.count;
    if (!failed_before)
      log::warning("write the egress log of sandbox {}: {}", id_.text(), written.error().message);
  }
  co_return written;
}

Task<> Network::wait_for_log(uint64_t seen) {
  while (log_changes_ == seen) co_await log_changed_.wait();
}

Task<Result<>> wait_until_in_force(std::vector<std::shared_ptr<Network>> networks) {
  Result<> outcome;
  for (const auto& network : networks) {
    const Result<> enforced = co_await network->wait_until_in_force();
    if (outcome) outcome = enforced;
  }
  co_return outcome;
}

}  // namespace airlock::control
