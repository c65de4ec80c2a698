// A replica's view of the nodes, which it reads from the database about once a second. Every replica records
// renewals, and gives up nodes whose leases have run out; see link/renewal.h.
#pragma once

#include "cluster/placement.h"

namespace airlock::store {
class Store;
}

namespace airlock::cluster {

class Roster final : public Nodes {
 public:
  Roster(store::Store& store, Clock& clock, Duration lease) : store_{store}, clock_{clock}, lease_{lease} {}

  // Never ends.
  Task<> run();

  // Reads the nodes now.
  Task<Result<>> refresh() { return read(0s); }

  // Ends after the next reading.
  Task<> wait_for_reading() { return was_read_.wait(); }

  Task<Result<link::Verdict>> renew(link::Renewal renewal);

  Duration lease() const { return lease_; }
  const Members& members() const { return members_; }
  const Member* find(const std::string& id) const;
  bool is_lost(const std::string& id) const;  // Or forgotten.
  bool has_ready_node() const;                // That is open.

  // The cluster as one machine, of no particular size; and the room on its ready, open nodes.
  const NodeInfo& info() const { return info_; }
  NodeRoom room() const;

  // Until the node's next report says so itself. `count` is 1, or -1 for a life that has gone.
  void note_placed(const std::string& id, Resources resources, int count);

  Task<Result<std::vector<NodeStatus>>> list() override;
  Task<Result<NodeStatus>> set_mode(std::string node, NodeMode mode) override;
  Task<Result<>> forget(std::string node) override;

 private:
  static NodeInfo info_before_any_node();

  Task<Result<>> read(Duration since_last);
  void take_in(std::vector<store::NodeRow> rows, Duration since_last);
  void choose_info();
  Task<> check_that_nodes_can_renew();
  Task<> give_up(store::NodeRow seen);
  Task<Result<NodeStatus>> look_up(std::string node);

  store::Store& store_;
  Clock& clock_;
  Duration lease_;
  Members members_;
  NodeInfo info_ = info_before_any_node();
  int64_t connection_ = 0;  // To the database, on which the silences were counted.
  Notifier was_read_;
};

}  // namespace airlock::cluster
