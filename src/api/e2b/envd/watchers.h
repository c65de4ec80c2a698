// Watches whose client polls for their events.
//
// A watcher is no use of its sandbox, so it keeps none awake. It lasts through a suspend. It is dropped when
// its sandbox loses its processes, or after kWatcherPatience without a poll.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "api/e2b/envd/requests.h"
#include "base/clock.h"
#include "control/supervisor.h"

namespace airlock::api::e2b::envd {

// What ends a watch of either kind once the guest has had to drop events.
Failure events_lost();

class Watcher {
 public:
  Watcher(std::shared_ptr<control::Supervisor> sandbox, WatchRequest request, Clock& clock);

  const std::string& id() const { return id_; }
  const WatchRequest& request() const { return request_; }

  // Held from looking at the queue to taking from it.
  Task<Mutex::Lock> begin_poll();
  const std::deque<agent::FileEvent>& queue() const { return queue_; }
  void take(size_t count);

  // Why no event will follow those in the queue, if that is for a fault.
  const Result<>& health() const { return health_; }

 private:
  friend class Watchers;

  Task<Result<agent::FileWatch>> open();
  Task<> follow(Result<agent::FileWatch> watch);
  Task<Error> collect(agent::FileWatch& watch);
  Task<> wait_until_unwanted();
  bool is_behind() const { return life_ && *life_ != sandbox_->ref(); }
  bool is_full() const;
  void push(agent::FileEvent event);

  std::string id_ = Uuid::random().hex();
  std::shared_ptr<control::Supervisor> sandbox_;
  WatchRequest request_;
  Clock& clock_;
  std::optional<SandboxRef> life_;  // The VM that it watches in. Nothing once it has ended.
  std::deque<agent::FileEvent> queue_;
  size_t queued_bytes_ = 0;
  Result<> health_;
  Time polled_at_;
  bool removed_ = false;
  Mutex polls_;
  Notifier changed_;
};

class Watchers {
 public:
  Watchers(const Executor& executor, Clock& clock) : clock_{clock}, background_{executor} {}

  // Gives its id, once the watch is in place.
  Task<Result<std::string>> create(std::shared_ptr<control::Supervisor> sandbox, WatchRequest request);
  Result<std::shared_ptr<Watcher>> find(SandboxId sandbox, std::string_view id) const;
  Result<> remove(SandboxId sandbox, std::string_view id);

  // After a wake, until the sandbox's watchers are in place again: so that none misses what a call does.
  Task<> catch_up(SandboxId sandbox);

  Task<> shut_down() { return background_.cancel_and_join(); }

 private:
  using Table = std::multimap<SandboxId, std::shared_ptr<Watcher>>;

  Task<> run(Table::iterator entry, agent::FileWatch watch);

  Clock& clock_;
  Table watchers_;
  TaskGroup background_;
};

}  // namespace airlock::api::e2b::envd
