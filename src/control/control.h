// The control plane, whole: its database, and the parts that work on it.
#pragma once

#include <memory>

#include "base/clock.h"
#include "base/files.h"
#include "control/sandboxes.h"
#include "control/session_records.h"
#include "control/tenants.h"
#include "model/node.h"

namespace airlock::control {

struct Options {
  Path database;  // Made, for its owner's eyes only, if it is missing. Its directory must exist.
  AdmissionOptions admission;
};

class Control {
 public:
  // Opens the database and settles what the last server left. No VM outlives its server, so sandboxes that
  // were creating or running become `failed`, with their disks kept. Unfinished deletes are taken up again,
  // and other unfinished operations fail. A disk that no sandbox owns is reported, and kept.
  static Task<Result<std::unique_ptr<Control>>> start(Node& node, Clock& clock, Options options);
  ~Control();

  // Stops every running sandbox, all at once, and waits for all background work. An error says that some
  // sandbox could not be stopped. Call it before destroying this, once no request is under way.
  Task<Result<>> shut_down();

  Tenants& tenants() { return tenants_; }
  Sandboxes& sandboxes() { return sandboxes_; }
  SessionRecords& session_records() { return session_records_; }

  // The isolation level, the machine's size and the templates.
  Task<Result<NodeInfo>> node_info() { return node_.info(); }

 private:
  Control(const Executor& executor, std::unique_ptr<store::Store> store, Node& node, Clock& clock,
          const NodeInfo& info, const Options& options);
  Task<> sweep_forever();

  std::unique_ptr<store::Store> store_;
  Node& node_;
  Clock& clock_;
  Tenants tenants_;
  Sandboxes sandboxes_;
  SessionRecords session_records_;
  TaskGroup sweeper_;
};

}  // namespace airlock::control
