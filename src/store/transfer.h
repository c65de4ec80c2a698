// Moves the records of one machine into a cluster's database, for `airlock migrate`. Both must have the whole
// schema.
#pragma once

#include "model/node.h"
#include "store/database.h"

namespace airlock::store {

struct Arrival {
  std::string key_mark;  // What the cluster knows its master key by.
  std::string node_id;   // What the machine is to be.
  std::string node_name;
  std::vector<SandboxRef> lives;  // Those on its disk.
};

// Whether this very machine has been moved in already. kConflict if the cluster has another master key, or
// any records but those that a replica makes when it starts.
Result<bool> has_arrived(Database& machine, Database& cluster, const Arrival& arrival);

// kConflict if a sandbox is recorded as having a VM.
Result<> check_at_rest(Database& machine);

// All or nothing. Replicas that are running lose their shards, and so read everything anew. Gives the lives
// whose sandboxes the machine has no record of.
Result<std::vector<SandboxRef>> transfer(Database& machine, Database& cluster, const Arrival& arrival);

}  // namespace airlock::store
