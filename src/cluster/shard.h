// One sixteenth of the tenants, for as long as this replica owns them: a whole control plane and its API, as
// one machine has, on the cluster's database and nodes.
#pragma once

#include "api/api.h"
#include "cluster/remote_nodes.h"
#include "control/control.h"
#include "session/sessions.h"

namespace airlock::cluster {

// What all of a replica's shards are made from. All must outlive them.
struct ShardMeans {
  Executor executor;
  Clock& clock;
  Workers& workers;
  Roster& roster;
  const link::Trust& trust;
  std::string database;      // Its URL.
  std::string first_key;     // See Keys::set_first.
  Path scratch;              // For uploads.
  control::Options control;  // With a `replica`, but for what that owns.
  api::Options api;
};

// For a request whose shard is between two owners.
Failure moving();

class Shard {
 public:
  static constexpr size_t kEvacuationsAtOnce = 4;

  Shard(const ShardMeans& means, store::Tenure tenure)
      : means_{means}, tenure_{tenure}, chores_{means.executor} {}

  // Takes over what the last owner left, and serves until stop(), or until the database says that this is no
  // longer the owner. What is unfinished then is left to the next, as after a crash. Do not cancel it.
  Task<Result<>> run(std::function<void()> on_ready);
  void stop();

  store::Tenure tenure() const { return tenure_; }
  bool is_serving() const { return api_ && !is_stopping_; }

  // It has no request or build under way, and has had no request for `time`: so nobody would notice a move.
  bool is_quiet_for(Duration time);

  // Only while it is serving. One that outlasts the shard is cut short.
  Task<Result<>> handle(http::Exchange& exchange);
  Task<std::vector<control::Survey>> take_census();
  bool has_signer_of(const http::Request& request, int64_t& tries);  // See Signers.

 private:
  Task<Result<>> start();
  Task<> wind_down();
  void break_off();
  Task<> break_off_after(Duration grace);
  Task<> watch();
  Task<> follow_roster();
  Task<> evacuate(RemoteNodes::Evacuee evacuee);
  Task<> wait_until(std::function<bool()> condition);
  Task<> wait_until_cut();
  [[nodiscard]] std::shared_ptr<void> count_request();

  const ShardMeans& means_;
  store::Tenure tenure_;
  std::shared_ptr<store::Store> store_;
  std::optional<RemoteNodes> nodes_;
  std::unique_ptr<control::Control> control_;
  std::optional<session::Sessions> sessions_;
  std::optional<api::Api> api_;
  std::set<SandboxId> evacuating_;
  std::map<SandboxId, Time> next_evacuation_;  // After one that failed.
  size_t requests_ = 0;
  Time last_request_;
  bool is_stopping_ = false;
  bool is_cut_ = false;
  Notifier changed_;
  Notifier was_cut_;
  TaskGroup chores_;
};

}  // namespace airlock::cluster
