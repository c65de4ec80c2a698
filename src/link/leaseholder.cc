#include "link/leaseholder.h"

#include <random>

#include "base/log.h"

namespace airlock::link {
namespace {

constexpr Duration kLongestPauseAfterFailure = 500ms;

// For one replica to answer. Several must get their turn before the lease lapses.
Duration patience_for(Duration lease) { return std::clamp<Duration>(lease / 15, 1s, 6s); }

// An earlier lease may have been longer than those that replicas now give, and nothing shortens one.
Duration lease_that_covers(Duration time_left) {
  return std::clamp<Duration>(std::chrono::ceil<std::chrono::seconds>(time_left / 2 * 3), 0s, kLongestLease);
}

}  // namespace

Task<> Leaseholder::run() {
  for (std::string trouble;;) {
    const Result<> renewed = co_await renew();
    Duration pause = renewal_interval(lease_);
    if (!renewed) {
      if (client_) channel_->cut();  // Or the kernel could still deliver that renewal, a minute later.
      client_.reset();
      pause = std::min(pause, kLongestPauseAfterFailure);
      const bool has_lapsed = is_renewed_ && !tether_.holds();
      if (has_lapsed) log::error("the lease has lapsed, so the sandboxes are frozen until it is renewed");
      if (has_lapsed) is_renewed_ = false;
      if (trouble.empty())
        log::warning("renew the lease (see --control): {}; trying on", renewed.error().message);
      trouble = renewed.error().message;
    } else if (!std::exchange(trouble, {}).empty()) {
      log::info("the lease is renewed, through {}", replica_);
    }
    co_await race(urged_.wait(), clock_.sleep(pause));
  }
}

Task<> Leaseholder::wait_until_in_force() {
  while (!is_in_force()) co_await renewed_.wait();
}

Task<Result<>> Leaseholder::renew() {
  Renewal renewal = options_.identity;
  while (true) {
    renewal.report.abilities = co_await options_.describe();
    const Duration asked_at = tether_.now();
    renewal.report.lease = lease_that_covers(tether_.end() - asked_at);
    auto verdict = co_await with_deadline(clock_, patience_for(lease_), "hear from it", ask(renewal));
    if (!verdict) co_return while_doing(replica_, verdict.error());
    lease_ = verdict->lease;

    if (verdict->lost_in) {
      if (renewal.forfeited_in)
        co_return fail(Code::kUnavailable, "the cluster has not taken this node back");
      if (std::exchange(is_renewed_, false) || tether_.end() > 0s) {
        log::error("the cluster has given this node up, so its VMs are ended; their disks stay");
      }
      CO_TRY(co_await tether_.forfeit());
      renewal.forfeited_in = verdict->lost_in;
      continue;
    }
    const bool had_lapsed = !is_in_force();
    if (had_lapsed) is_renewed_ = false;
    CO_TRY(co_await tether_.extend_to(asked_at + time_to_freeze(lease_)));
    options_.on_renewal(*verdict, had_lapsed);
    is_renewed_ = true;
    renewed_.notify_all();
    co_return Result<>{};
  }
}

Task<Result<Verdict>> Leaseholder::ask(Renewal renewal) {
  if (!client_ || !client_->reusable()) CO_TRY(co_await connect());
  CO_TRY(
      const http::Response reply,
      co_await client_->fetch(
          {.method = "POST", .target = std::string{kRenewalPath}, .body = encode(renewal)}, kLargestRenewal));
  if (reply.status != 200) co_return fail(Code::kUnavailable, "{}", reply.body);
  co_return parse_verdict(reply.body);
}

// Every address of every name gets its turn before any gets another.
Task<Result<>> Leaseholder::connect() {
  if (untried_.empty()) {
    Result<> outcome;
    for (const http::Endpoint& name : options_.replicas) {
      replica_ = name.text();
      const auto found = co_await http::look_up(name);
      if (found) untried_.insert(untried_.end(), found->begin(), found->end());
      if (!found) outcome = Failure{found.error()};
    }
    if (untried_.empty()) co_return outcome;
    std::ranges::shuffle(untried_, std::random_device{});
  }
  const http::Endpoint replica = std::move(untried_.back());
  untried_.pop_back();
  replica_ = replica.text();
  auto channel = co_await Channel::connect(trust_, replica);
  if (!channel && channel.error().code == Code::kUnauthenticated) {
    co_return fail(Code::kUnauthenticated,
                   "it has another --master-key, or this is not its --cluster-listen port");
  }
  if (!channel) co_return Failure{channel.error()};
  channel_ = channel->get();
  client_.emplace(clock_, *std::move(channel), replica_, kLongestLease);
  co_return Result<>{};
}

}  // namespace airlock::link
