// Which node gets a new life. No I/O.
#pragma once

#include <map>
#include <set>

#include "link/renewal.h"
#include "store/cluster.h"

namespace airlock::cluster {

// A node, as this replica knows it.
struct Member {
  // As it last reported, with what this replica has done there since.
  NodeRoom room() const;

  // It may be silent, but has not been given up.
  bool is_open() const { return row.mode == NodeMode::kOpen && !row.is_lost && report.abilities; }

  store::NodeRow row;
  link::Report report;
  NodeHealth health = NodeHealth::kStarting;
  Duration silence{};  // Since its last renewal was seen, in which the database has answered.
  int64_t placed_memory_mib = 0;
  int64_t placed_disk_mib = 0;
};

using Members = std::map<std::string, Member>;  // By id.

struct Wish {
  Resources resources;
  std::string template_digest;
  std::string snapshot_home;           // The node that captured its origin, and so may have that cached.
  std::set<std::string> passed_over;   // Nodes.
  std::set<std::string> incompatible;  // Kinds of node that cannot load its origin.
};

// Of the open nodes with room, a ready one before a silent one; then one that is like the snapshot's home;
// and then the one with the largest part of its memory free, where having the snapshot or the template cached
// counts for some. Null if there is none.
const Member* choose_node(const Members& members, const Wish& wish);

}  // namespace airlock::cluster
