#include "cluster/shard.h"

#include "api/e2b/envd/signature.h"
#include "base/defer.h"
#include "base/log.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

constexpr Duration kWatchInterval = 1s;
constexpr Duration kGraceForRequests = 2s;
constexpr Duration kGraceForOperations = 3s;
constexpr Duration kPauseAfterFailedEvacuation = 10s;

}  // namespace

Failure moving() { return fail(Code::kUnavailable, "the tenant is moving to another replica; try again"); }

Task<Result<>> Shard::run(std::function<void()> on_ready) {
  const Result<> started = co_await start();
  if (started && !is_stopping_) {
    on_ready();
    chores_.spawn(watch());
    chores_.spawn(follow_roster());
    co_await wait_until([this] { return is_stopping_; });
  }
  is_stopping_ = true;
  co_await wind_down();
  co_return started;
}

Task<Result<>> Shard::start() {
  CO_TRY(store_, co_await store::Store::connect(means_.database, tenure_));
  nodes_.emplace(means_.executor, *store_, tenure_, means_.roster, means_.trust, means_.clock,
                 means_.control.admission.wait);
  if (is_stopping_) break_off();
  CO_TRY(co_await nodes_->begin_takeover());

  control::Options options = means_.control;
  options.store = store_;
  options.database = means_.scratch / std::to_string(tenure_.shard) / "none";  // Uploads go beside it.
  const auto owns = [shard = tenure_.shard](const TenantId& tenant) {
    return store::shard_of(tenant) == shard;
  };
  if (options.replica) options.replica->owns = owns;
  CO_TRY(co_await means_.workers.run([&] { return make_directory(options.database.parent_path(), 0700); }));
  CO_TRY(control_, co_await control::Control::start(*nodes_, means_.clock, std::move(options)));
  nodes_->end_takeover();
  control_->notice_machines(means_.roster.info(), means_.roster.room());
  if (owns(default_tenant())) CO_TRY(co_await control_->keys().set_first(means_.first_key));
  sessions_.emplace(means_.executor, *control_, means_.clock);
  api_.emplace(means_.executor, *control_, *sessions_, means_.clock, means_.workers, means_.api);
  co_return Result<>{};
}

void Shard::stop() {
  is_stopping_ = true;
  if (!api_) break_off();
  changed_.notify_all();
}

// In this order, so that no call which is cut short is recorded as one that failed.
void Shard::break_off() {
  if (store_) store_->retire();
  if (nodes_) nodes_->close();
}

Task<> Shard::break_off_after(Duration grace) {
  co_await means_.clock.sleep(grace);
  break_off();
}

Task<> Shard::wind_down() {
  if (store_ && store_->is_stale()) break_off();
  chores_.cancel();
  TaskGroup limit{means_.executor};
  limit.spawn(break_off_after(kGraceForRequests + kGraceForOperations));
  if (api_) api_->end_streams();
  const auto is_unused = [this] { return requests_ == 0; };
  co_await race(wait_until(is_unused), means_.clock.sleep(kGraceForRequests));
  is_cut_ = true;
  was_cut_.notify_all();
  co_await wait_until(is_unused);
  co_await chores_.join();
  if (api_) co_await api_->shut_down();
  if (sessions_) co_await sessions_->shut_down();
  if (control_) std::ignore = co_await control_->shut_down(control::OnExit::kKeep);
  co_await limit.cancel_and_join();
  break_off();
  if (nodes_) co_await nodes_->join();
}

// A store finds out that it is stale only in a job.
Task<> Shard::watch() {
  while (!store_->is_stale()) {
    co_await means_.clock.sleep(kWatchInterval);
    std::ignore = co_await store_->read([](store::Database&) { return Result<>{}; });
  }
  log::warning("shard {} no longer matches the database, and will be read again", tenure_.shard);
  stop();
}

Task<> Shard::follow_roster() {
  while (true) {
    co_await means_.roster.wait_for_reading();
    control_->notice_machines(means_.roster.info(), means_.roster.room());
    std::erase_if(next_evacuation_, [&](const auto& entry) { return entry.second <= means_.clock.now(); });
    if (!means_.roster.has_ready_node()) continue;
    for (RemoteNodes::Evacuee& evacuee : nodes_->on_draining_nodes()) {
      if (evacuating_.size() == kEvacuationsAtOnce) break;
      if (next_evacuation_.contains(evacuee.sandbox) || !evacuating_.insert(evacuee.sandbox).second) continue;
      chores_.spawn(evacuate(std::move(evacuee)));
    }
  }
}

// A builder is not found, and is left to finish.
Task<> Shard::evacuate(RemoteNodes::Evacuee evacuee) {
  const Result<> moved = co_await control_->sandboxes().evacuate(evacuee.tenant, evacuee.sandbox);
  evacuating_.erase(evacuee.sandbox);
  if (moved) co_return;
  const bool is_busy = moved.error().code == Code::kConflict || moved.error().code == Code::kNotFound;
  next_evacuation_[evacuee.sandbox] =
      means_.clock.now() + (is_busy ? kWatchInterval : kPauseAfterFailedEvacuation);
  if (!is_busy) log::warning("move sandbox {}: {}", evacuee.sandbox.text(), moved.error().message);
}

bool Shard::is_quiet_for(Duration time) {
  return is_serving() && requests_ == 0 && control_->builds().is_idle() &&
         means_.clock.now() - last_request_ >= time;
}

std::shared_ptr<void> Shard::count_request() {
  ++requests_;
  return {this, [this](void*) {
            if (--requests_ == 0 && is_stopping_) changed_.notify_all();
          }};
}

Task<Result<>> Shard::handle(http::Exchange& exchange) {
  const auto counted = count_request();
  const Defer ended{[this] { last_request_ = means_.clock.now(); }};
  std::optional<Result<>> outcome;
  co_await race(store_in(outcome, api_.value().handle(exchange)), wait_until_cut());
  co_return outcome ? *std::move(outcome) : moving();
}

Task<std::vector<control::Survey>> Shard::take_census() {
  const auto counted = count_request();
  std::optional<std::vector<control::Survey>> surveys;
  co_await race(store_in(surveys, control::take_census(control_->sandboxes().fleet(), std::nullopt)),
                wait_until_cut());
  co_return std::move(surveys).value_or(std::vector<control::Survey>{});
}

bool Shard::has_signer_of(const http::Request& request, int64_t& tries) {
  const auto signature = api::e2b::envd::Signature::parse(request);
  return signature && sessions_.value().access().find_by_token(std::nullopt, signature->counting(tries));
}

Task<> Shard::wait_until_cut() {
  while (!is_cut_) co_await was_cut_.wait();
}

Task<> Shard::wait_until(std::function<bool()> condition) {
  while (!condition()) co_await changed_.wait();
}

}  // namespace airlock::cluster
