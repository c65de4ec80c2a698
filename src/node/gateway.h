// A VM's gateway, as the node keeps it: told its grant, asked for its decisions, and replaced when it fails.
//
// A new gateway allows nothing, so to replace one is always safe, and is the answer to every fault.
#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "base/loop.h"
#include "model/egress/decision.h"
#include "model/egress/policy.h"
#include "node/egress_authority.h"

namespace airlock::node {

// What all of a node's gateways are given.
struct Egress {
  std::string build;  // Names the program that the launcher starts.
  egress::Platform platform;
  Fd roots;  // For origins' certificates: a sealed file of PEM.
  EgressAuthority authority;
};

class Gateway {
 public:
  // How long a gateway may take over any answer.
  static constexpr Duration kPatience = 10s;

  // After its second fault in a row, a gateway waits this long for its grant, and then twice as long each
  // time.
  static constexpr Duration kShortestRest = 250ms;
  static constexpr Duration kLongestRest = 30s;

  // The least time between a taking of decisions and the news of more.
  static constexpr Duration kNewsInterval = 200ms;

  struct Parts {
    std::string name;  // For the log.
    std::shared_ptr<const Egress> egress;
    Clock& clock;
    Workers& workers;
    std::function<Task<Result<Fd>>()> find;  // These two as in launcher/client.h.
    std::function<Task<Result<Fd>>()> replace;
  };

  enum class Origin {
    kStarted,  // With its jail, by this server's launcher.
    kAdopted,  // It keeps the grant that it has until set_grant.
  };

  // The jail must exist. Connects in the background.
  Gateway(const Executor& executor, Parts parts, Origin origin);
  ~Gateway();

  // These three as in model/node.h. set_grant begins at the call, and not only when it is awaited.
  Task<Result<>> set_grant(egress::Grant grant);
  Task<std::vector<egress::Decision>> take_decisions();
  Task<Result<>> wait_for_decisions();

  // For a gateway that has never had a policy: the same, but waits only if `grant` has one.
  Task<Result<>> set_first_grant(egress::Grant grant);

  // Makes a certificate now, so that a first policy need not wait for one. The gateway gets it only then.
  void expect_policy();

  // For when the VM ends. Like the destructor, it leaves the process alone.
  void close();

  // The same, for a VM that has ended by itself. Gives what is left for take_decisions.
  std::vector<egress::Decision> close_after_exit();

 private:
  class Keeper;

  std::shared_ptr<Keeper> keeper_;  // Shared with the tasks, which unwind after this has gone.
  TaskGroup background_;
};

}  // namespace airlock::node
