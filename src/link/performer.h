// Does calls on a Node, for callers that may lose a reply and ask again.
#pragma once

#include <map>

#include "base/keyed_mutex.h"
#include "link/calls.h"
#include "model/nodes.h"

namespace airlock::link {

// The calls that change a life take turns, in the order of their arrival, whichever connection they came on.
// Each may be repeated. A create that would promise more than there is gets kNoCapacity.
class Performer {
 public:
  // In MiB, with any overcommit.
  Performer(Node& node, uint64_t memory_mib, uint64_t disk_mib)
      : node_{node}, capacity_{.memory_mib = memory_mib, .disk_mib = disk_mib} {}

  // All but the verbs that open a connection or cancel.
  Task<Reply> perform(Call call, Node::Output output);

  // Any other has to be left to finish.
  static bool may_be_cancelled(Verb verb);

  Task<Result<NodeRoom>> room();

  Node& node() { return node_; }

 private:
  Task<Result<>> dispatch(const Call& call, Node::Output output, Reply& reply);
  Task<Result<>> change(const Call& call, Reply& reply);
  Task<Result<>> create(SandboxLaunch launch);
  NodeRoom room_beside(const std::vector<Life>& lives) const;

  Node& node_;
  NodeRoom capacity_;
  KeyedMutex changes_;
  KeyedMutex grants_;
  std::map<SandboxRef, Resources> unlisted_;  // Builders, and lives that are being made.
};

}  // namespace airlock::link
