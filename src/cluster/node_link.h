// One shard's connections to one node.
#pragma once

#include <list>

#include "cluster/roster.h"
#include "link/session.h"

namespace airlock::cluster {

// Whether a call failed because its node was given up.
bool is_node_lost(const Error& error);

class NodeLink : public std::enable_shared_from_this<NodeLink> {
 public:
  // All must outlive it.
  struct Means {
    const Roster& roster;
    const link::Trust& trust;
    Clock& clock;
    TaskGroup& tasks;
  };

  NodeLink(Means means, link::Fence fence) : means_{means}, fence_{std::move(fence)} {}

  // Connects for as long as it takes. Fails only once the node is lost, or the link closed.
  Task<Result<std::shared_ptr<link::Session>>> session();

  // Null unless there is one now.
  std::shared_ptr<link::Session> present_session() const;

  // Until it is answered, on however many sessions that takes. For a call that no life's state bears on.
  Task<Result<link::Reply>> ask(link::Call call, Node::Output output = {});

  // One try, at a kDial or a kDialPort. Null if the node could not be reached. The stream is cut if the node
  // is lost.
  Task<Result<std::unique_ptr<Duplex>>> open_stream(link::Call call);

  // The roster has been read.
  void notice();

  void close();

 private:
  class Tracked;

  Result<> check() const;
  Task<Result<std::unique_ptr<link::Channel>>> open(link::Call call, bool* is_refused = nullptr);
  static Task<> keep(std::shared_ptr<NodeLink> self);

  Means means_;
  link::Fence fence_;
  std::shared_ptr<link::Session> session_;
  std::list<const link::Channel*> streams_;
  size_t waiting_ = 0;
  bool is_kept_ = false;
  bool is_closed_ = false;
  Notifier changed_;
};

}  // namespace airlock::cluster
