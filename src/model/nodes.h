// The machines of a cluster, as its operator sees and steers them.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/isolation.h"

namespace airlock {

// What the operator wants of a node.
enum class NodeMode {
  kOpen,
  kCordoned,  // Gets no sandbox that it does not have already.
  kDraining,  // Likewise, and those that it has are moved away.
};

enum class NodeHealth {
  kStarting,  // Holds its lease, and has yet to run a guest.
  kReady,
  kSilent,  // Has missed some renewals of its lease. Its sandboxes wait for it.
  kLost,    // Has been given up, and its running sandboxes with it.
};

// The spellings in the API and in stored data: "open", "ready" and so on.
std::string_view name_of(NodeMode mode);
std::string_view name_of(NodeHealth health);
std::optional<NodeMode> parse_node_mode(std::string_view name);

// In MiB. A capacity includes the node's overcommit.
struct NodeRoom {
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  uint64_t promised_memory_mib = 0;
  uint64_t promised_disk_mib = 0;

  uint64_t free_memory_mib() const { return memory_mib - std::min(memory_mib, promised_memory_mib); }
  uint64_t free_disk_mib() const { return disk_mib - std::min(disk_mib, promised_disk_mib); }
};

struct NodeStatus {
  std::string id;    // Of its data directory: "node_" and a UUID.
  std::string name;  // For people. Two nodes may share one.
  std::string address;
  std::string version;  // Of Airlock.
  NodeMode mode = NodeMode::kOpen;
  NodeHealth health = NodeHealth::kStarting;
  std::optional<Isolation> isolation;  // These three are unknown until it has been ready.
  std::string vmm_version;
  NodeRoom room;
  int64_t sandboxes = 0;  // And builders, that have a VM or a disk there. A drain is over at 0.
  Time renewed_at;
};

// A node is named by its id; or by its name, which is kConflict if several have it, unless all of those but
// one are lost.
class Nodes {
 public:
  virtual ~Nodes() = default;

  // By name.
  virtual Task<Result<std::vector<NodeStatus>>> list() = 0;

  // Durable on return, and heeded by every replica within a few seconds. A drain is kConflict if the node has
  // sandboxes, and no other is open and ready.
  virtual Task<Result<NodeStatus>> set_mode(std::string node, NodeMode mode) = 0;

  // kConflict unless it is lost. If it does come back, it joins as a new one.
  virtual Task<Result<>> forget(std::string node) = 0;
};

}  // namespace airlock
