// A node's port: lets in the cluster's shards, each only in its latest epoch, and only under a lease.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <span>

#include "base/clock.h"
#include "link/channel.h"
#include "link/performer.h"

namespace airlock::link {

// What it will not serve it hangs up on, so that the caller tries again and does not take that for an answer.
class Service {
 public:
  static constexpr size_t kMostStrangers =
      256;  // Connections that have yet to show a certificate and a fence.
  static constexpr Duration kTimeToOpen = 10s;
  static constexpr uint32_t kMostShards = 1024;

  // Accepts from now on. `may_serve` is asked at each call.
  Service(const Executor& executor, Clock& clock, const Trust& trust, Fd listener, std::string node_id,
          Performer& performer, std::function<bool()> may_serve);

  // Cuts every connection of an earlier epoch, and lets in none again.
  void notice_epochs(std::span<const int64_t> epochs);

  // Whoever opens a new session first puts each of its VMs as it should be.
  void cut_sessions();

  // Waits for the calls that cannot be cancelled. Await it before destroying this.
  Task<> stop();

 private:
  struct Visit {
    std::unique_ptr<Channel> channel;
    Fence fence;
    bool is_session = false;
    std::map<uint64_t, TaskGroup> cancellable;  // By id. Dropping one cancels its call.
    std::vector<uint64_t> answered;             // These can be dropped.
  };

  struct Shard {
    int64_t epoch = 0;
    size_t creates = 0;  // That are under way.
    Notifier create_ended;
  };

  Task<> accept_from(Fd listener);
  Task<> receive(Fd socket);
  Task<Result<Call>> greet(Fd socket, Visit& visit);
  void raise_epoch(uint32_t shard, int64_t epoch);
  bool admits(const Fence& fence);
  Task<Result<>> carry_stream(Channel& channel, const Call& call);
  Task<Result<>> take_calls(std::shared_ptr<Visit> visit);
  Task<> answer(std::shared_ptr<Visit> visit, Call call);

  Executor executor_;
  Clock& clock_;
  const Trust& trust_;
  std::string node_id_;
  Performer& performer_;
  std::function<bool()> may_serve_;
  std::map<uint32_t, Shard> shards_;
  std::list<std::shared_ptr<Visit>> visits_;
  size_t strangers_ = 0;
  size_t calls_ = 0;  // That are under way.
  Notifier call_ended_;
  TaskGroup finishers_;  // The calls that cannot be cancelled.
  TaskGroup connections_;
};

}  // namespace airlock::link
