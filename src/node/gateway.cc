#include "node/gateway.h"

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "model/egress_log.h"
#include "node/gateway_connection.h"

namespace airlock::node {
namespace {

using egress::Decision;

constexpr Duration kRenewal = EgressAuthority::kLifetime / 3;
constexpr Duration kRenewalCheck = 1h;  // A sleep does not count the time for which the host was suspended.
constexpr Duration kTakeLimit = 2s;     // Decisions that come later are given to the next caller.
constexpr Duration kLauncherLimit = 60s;

// The one that it finds, which may have died already, and one more.
constexpr uint64_t kGatewaysPerGrant = 2;

Task<Result<>> nothing_to_wait_for() { co_return Result<>{}; }

}  // namespace

class Gateway::Keeper {
 public:
  using Shared = std::shared_ptr<Keeper>;

  Keeper(Parts parts, Origin origin)
      : parts_{std::move(parts)}, is_ours_{origin == Origin::kStarted}, may_have_had_policy_{!is_ours_} {}

  static Task<> keep(Shared self) { co_await self->replace_as_needed(); }

  // Gives the grant's number.
  uint64_t want(egress::Grant grant) {
    if (grant_ != grant) {
      grant_ = std::move(grant);
      ++wanted_;
      changed_.notify_all();
    }
    return wanted_;
  }

  void expect_policy() {
    expects_policy_ = true;
    changed_.notify_all();
  }

  static Task<Result<>> until_applied(Shared self, uint64_t number) {
    const uint64_t last_fault = self->faults_ + kGatewaysPerGrant;
    if (self->applied_ < number) {
      self->hurry_until_fault_ = last_fault;
      self->changed_.notify_all();
    }
    while (!self->closed_ && self->applied_ < number) {
      if (self->faults_ >= last_fault) {
        co_return fail(self->old_one_may_live_ ? Code::kTimeout : Code::kUnavailable,
                       "apply the network policy: {}", self->last_fault_);
      }
      co_await self->changed_.wait();
    }
    co_return Result<>{};
  }

  static Task<std::vector<Decision>> take_decisions(Shared self) {
    // Callers that were cancelled may have left a batch behind.
    if (self->taken_.size() <= egress::kMostPendingDecisions) {
      co_await race(self->until_taken(), self->parts_.clock.sleep(kTakeLimit));
    }
    self->taken_at_ = self->parts_.clock.now();
    co_return std::exchange(self->taken_, {});
  }

  static Task<Result<>> wait_for_decisions(Shared self) {
    while (!self->closed_ && !self->has_news_ && self->taken_.empty()) co_await self->changed_.wait();
    const Duration since = self->parts_.clock.now() - self->taken_at_;
    if (!self->closed_ && since >= 0s && since < kNewsInterval)
      co_await self->parts_.clock.sleep(kNewsInterval - since);
    if (self->closed_) co_return fail(Code::kNotFound, "{} has no VM", self->parts_.name);
    co_return Result<>{};
  }

  void close() {
    closed_ = true;
    changed_.notify_all();
  }

  std::vector<Decision> last_decisions() {
    if (!closed_) note_gap("the VM ended by itself");
    return std::exchange(taken_, {});
  }

 private:
  // Until the jail is gone.
  Task<> replace_as_needed() {
    Result<Fd> door = co_await ask_launcher(parts_.find());
    Duration rest{};
    while (door || door.error().code != Code::kNotFound) {
      const Time began = parts_.clock.now();
      const Result<> ended = door ? co_await converse(*std::move(door)) : Failure{door.error()};
      if (closed_) co_return;
      if (!ended) note_gap("the gateway ended or failed");
      may_have_had_policy_ = false;
      applied_ = 0;
      has_news_ = false;
      door = co_await ask_launcher(parts_.replace());
      old_one_may_live_ = !door && door.error().code == Code::kTimeout;
      is_ours_ = true;
      if (ended || (!door && door.error().code == Code::kNotFound)) continue;

      // Only now, so that whoever hears of the fault finds the old gateway gone.
      note_fault(ended.error());
      if (parts_.clock.now() - began > 2 * kLongestRest) rest = {};
      resting_ = true;
      if (rest > 0s) co_await race(parts_.clock.sleep(rest), until_hurried());
      resting_ = false;
      rest = std::clamp(2 * rest, kShortestRest, kLongestRest);
    }
    close();
  }

  Task<Result<Fd>> ask_launcher(Task<Result<Fd>> request) {
    return with_deadline(parts_.clock, kLauncherLimit, "ask the launcher for a gateway", std::move(request));
  }

  void note_fault(const Error& fault) {
    if (fault.message != last_fault_) log::warning("{} has lost its gateway: {}", parts_.name, fault.message);
    last_fault_ = fault.message;
    ++faults_;
    changed_.notify_all();
  }

  void note_gap(std::string why) {
    if (std::exchange(may_have_had_policy_, false))
      taken_.push_back(gap_in_log(parts_.clock.now(), std::move(why)));
  }

  Task<> until_hurried() {
    while (faults_ >= hurry_until_fault_) co_await changed_.wait();
  }

  Task<> until_taken() {
    const uint64_t number = ++takes_wanted_;
    changed_.notify_all();
    while (!closed_ && !resting_ && takes_done_ < number) co_await changed_.wait();
  }

  // Succeeds if the gateway is to be replaced only because it is of another build.
  Task<Result<>> converse(Fd door) {
    CO_TRY(GatewayConnection connection, GatewayConnection::open(co_await boost::asio::this_coro::executor,
                                                                 std::move(door), parts_.egress->roots));
    co_return co_await first_of(listen(connection), speak(connection));
  }

  Task<Result<>> listen(GatewayConnection& connection) {
    while (true) {
      CO_TRY(wire::FromGateway message, co_await connection.receive());
      if (const auto* const hello = std::get_if<wire::GatewayHello>(&message)) {
        is_ours_ = is_ours_ || hello->build == parts_.egress->build;
      } else if (auto* const decisions = std::get_if<wire::Decisions>(&message)) {
        for (Decision& each : *decisions) each.time = std::min(each.time, parts_.clock.now());
        std::ranges::move(*decisions, std::back_inserter(taken_));
        has_news_ = false;
      } else if (std::holds_alternative<wire::DecisionsPending>(message)) {
        has_news_ = true;
      }
      changed_.notify_all();
    }
  }

  Task<Result<>> speak(GatewayConnection& connection) {
    CO_TRY(
        co_await with_deadline(parts_.clock, kPatience, "hear from the gateway", until_answered(connection)));
    EgressAuthority::Intermediate intermediate;
    Time renew_at{};
    while (true) {
      if (grant_ && !is_ours_) co_return co_await take(connection);
      const bool has_policy = grant_ && grant_->policy;
      const bool needs_certificate = std::exchange(expects_policy_, false) || has_policy;
      if (const Time now = parts_.clock.now(); needs_certificate && now >= renew_at) {
        CO_TRY(intermediate,
               co_await parts_.workers.run([&] { return parts_.egress->authority.issue(now); }));
        renew_at = now + kRenewal;
        if (has_policy) CO_TRY(co_await set_up(connection, intermediate));
      } else if (applied_ < wanted_) {
        CO_TRY(co_await set_up(connection, intermediate));
      } else if (takes_done_ < takes_wanted_) {
        CO_TRY(co_await take(connection));
      } else {
        co_await race(until_asked(), parts_.clock.sleep(kRenewalCheck));
      }
    }
  }

  Task<> until_asked() {
    while (applied_ == wanted_ && takes_done_ == takes_wanted_ && !expects_policy_) co_await changed_.wait();
  }

  Task<Result<>> set_up(GatewayConnection& connection, const EgressAuthority::Intermediate& intermediate) {
    const uint64_t number = wanted_;
    wire::GatewaySetup setup{
        .build = parts_.egress->build, .platform = parts_.egress->platform, .grant = *grant_};
    if (setup.grant.policy) {
      may_have_had_policy_ = true;
      setup.certificate = intermediate.certificate;
      setup.key = intermediate.key;
    }
    CO_TRY(co_await with_deadline(parts_.clock, kPatience, "set up the gateway",
                                  ask(connection, std::move(setup))));
    applied_ = number;
    if (applied_ == wanted_) hurry_until_fault_ = 0;
    changed_.notify_all();
    co_return Result<>{};
  }

  Task<Result<>> take(GatewayConnection& connection) {
    const uint64_t number = takes_wanted_;
    CO_TRY(co_await with_deadline(parts_.clock, kPatience, "take the gateway's decisions",
                                  ask(connection, wire::TakeDecisions{})));
    takes_done_ = number;
    changed_.notify_all();
    co_return Result<>{};
  }

  Task<Result<>> ask(GatewayConnection& connection, wire::ToGateway message) {
    CO_TRY(co_await connection.send(std::move(message)));
    co_return co_await until_answered(connection);
  }

  Task<Result<>> until_answered(const GatewayConnection& connection) {
    while (connection.awaits_answer()) co_await changed_.wait();
    co_return Result<>{};
  }

  Parts parts_;
  Notifier changed_;
  bool is_ours_;  // The process is known to be of this server's build.
  bool may_have_had_policy_;
  bool old_one_may_live_ = false;  // The launcher has not said that it ended the last.
  bool expects_policy_ = false;    // And has yet to make sure of a certificate.
  bool resting_ = false;
  bool closed_ = false;

  std::optional<egress::Grant> grant_;
  uint64_t wanted_ = 0;   // The number of that grant,
  uint64_t applied_ = 0;  // and of the last that this process has acknowledged.

  uint64_t faults_ = 0;
  uint64_t hurry_until_fault_ = 0;  // Somebody waits for the grant, so there is no rest before this one.
  std::string last_fault_;

  uint64_t takes_wanted_ = 0;
  uint64_t takes_done_ = 0;
  bool has_news_ = false;
  std::vector<Decision> taken_;  // From the gateway, but not yet given to a caller.
  Time taken_at_;
};

Gateway::Gateway(const Executor& executor, Parts parts, Origin origin)
    : keeper_{std::make_shared<Keeper>(std::move(parts), origin)}, background_{executor} {
  background_.spawn(Keeper::keep(keeper_));
}

Gateway::~Gateway() { keeper_->close(); }

Task<Result<>> Gateway::set_grant(egress::Grant grant) {
  const uint64_t number = keeper_->want(std::move(grant));
  return Keeper::until_applied(keeper_, number);
}

Task<Result<>> Gateway::set_first_grant(egress::Grant grant) {
  if (grant.policy) return set_grant(std::move(grant));
  keeper_->want(std::move(grant));
  return nothing_to_wait_for();
}

void Gateway::expect_policy() { keeper_->expect_policy(); }

Task<std::vector<Decision>> Gateway::take_decisions() { return Keeper::take_decisions(keeper_); }

Task<Result<>> Gateway::wait_for_decisions() { return Keeper::wait_for_decisions(keeper_); }

void Gateway::close() {
  keeper_->close();
  background_.cancel();
}

std::vector<Decision> Gateway::close_after_exit() {
  std::vector<Decision> left = keeper_->last_decisions();
  close();
  return left;
}

}  // namespace airlock::node
