// The control plane, whole: its database, and the parts that work on it.
#pragma once

#include <memory>
#include <string>

#include "base/clock.h"
#include "base/files.h"
#include "control/audit_log.h"
#include "control/census.h"
#include "control/keys.h"
#include "control/networks.h"
#include "control/sandboxes.h"
#include "control/secrets.h"
#include "control/session_records.h"
#include "control/snapshots.h"
#include "control/templates/builds.h"
#include "control/templates/collector.h"
#include "control/tenants.h"
#include "model/node.h"
#include "model/nodes.h"

namespace airlock::control {

// What a control plane that is one shard of a cluster has from its replica. All must outlive it.
struct Replica {
  Nodes* nodes = nullptr;
  Metrics* metrics = nullptr;
  Tenants::Owns owns;
  std::function<Task<std::vector<Survey>>()> take_census;  // Of all its shards.
};

struct Options {
  Path database;  // Made, for its owner's eyes only, if it is missing. Its directory must exist.
  std::shared_ptr<store::Store> store;  // In place of that file.
  std::optional<Replica> replica;
  AdmissionOptions admission;
  OnExit on_exit = OnExit::kSuspend;
  std::string master_key;            // 32 bytes, under which secrets are stored.
  egress::Platform platform;         // As the gateways have it.
  std::string_view builder_program;  // The bytes of airlock-builder.
  std::vector<BuiltInTemplate> built_in;
  BuildOptions builds;
  Duration audit_lifetime = 90 * 24h;
  UploadOptions uploads;  // They are kept in `uploads`, beside the database.
};

class Control {
 public:
  // Opens the database and takes over what the last server left. A sandbox whose VM is still there goes on,
  // and one whose VM is gone becomes `stopped`. Unfinished operations are taken up again, and unfinished
  // builds fail. A disk or a snapshot that the database does not know is reported, and kept.
  static Task<Result<std::unique_ptr<Control>>> start(Node& node, Clock& clock, Options options);
  ~Control();

  // Cancels the builds, and waits for all background work. OnExit::kSuspend then suspends every running or
  // paused sandbox, to be woken by its next use; an error says that some could not be, and are left running.
  // OnExit::kKeep finishes only the operations that have begun. Call it before destroying this, once no
  // request is under way.
  Task<Result<>> shut_down(std::optional<OnExit> instead = std::nullopt);

  // Ends once no build is under way, and no sandbox is running or has an operation to finish.
  Task<> wait_until_idle();

  // As Keys::authenticate. A shard also knows the keys of the default tenant, which has the operators.
  Task<Result<ApiKey>> authenticate(std::string secret);

  // For one tenant, or for all that this process serves.
  Task<std::vector<Survey>> take_census(std::optional<TenantId> only);

  // For a shard, whose machines come and go: what Node::info says now, and how much room they have.
  void notice_machines(const NodeInfo& info, const NodeRoom& room);

  // Null unless this is a shard.
  Nodes* nodes() { return replica_ ? replica_->nodes : nullptr; }

  Tenants& tenants() { return tenants_; }
  Keys& keys() { return keys_; }
  AuditLog& audit_log() { return audit_log_; }
  Events& events() { return events_; }
  Metrics& metrics() { return metrics_; }
  Sandboxes& sandboxes() { return sandboxes_; }
  Snapshots& snapshots() { return snapshots_; }
  Secrets& secrets() { return secrets_; }
  Networks& networks() { return networks_; }
  SessionRecords& session_records() { return session_records_; }
  Templates& templates() { return templates_; }
  Builds& builds() { return builds_; }
  Uploads& uploads() { return uploads_; }

  // The isolation level, the machine's size and the templates.
  Task<Result<NodeInfo>> node_info() { return node_.info(); }

 private:
  Control(const Executor& executor, std::shared_ptr<store::Store> store, Node& node, Clock& clock,
          const NodeInfo& info, const Options& options);
  Task<> sweep_forever();
  Task<> sweep_builds_forever();

  std::shared_ptr<store::Store> store_;
  std::optional<Replica> replica_;
  Node& node_;
  Clock& clock_;
  OnExit on_exit_;
  Duration audit_lifetime_;
  Metrics own_metrics_;
  Metrics& metrics_;
  Tenants tenants_;
  Keys keys_;
  AuditLog audit_log_;
  Events events_;
  Snapshots snapshots_;
  Collector collector_;
  Uploads uploads_;
  Templates templates_;
  Sandboxes sandboxes_;
  Builds builds_;
  Secrets secrets_;
  Networks networks_;
  SessionRecords session_records_;
  TaskGroup sweeper_;
};

}  // namespace airlock::control
