// A shard's end of its connections to one node.
#pragma once

#include <map>
#include <memory>

#include "link/calls.h"
#include "link/channel.h"

namespace airlock::link {

// Sends the first call of a new connection, which has a fence, and gives the channel once the node has
// agreed. Has no deadline. If it is the node that refuses the call, `is_refused` says so.
Task<Result<std::unique_ptr<Channel>>> open_channel(const Trust& trust, http::Endpoint node, Call first,
                                                    bool* is_refused = nullptr);

class Session {
 public:
  // `channel` has had its kHello.
  explicit Session(std::unique_ptr<Channel> channel) : channel_{std::move(channel)} {}

  // Carries the calls until the connection breaks, and says why it did.
  Task<Error> run();

  // Nothing if the session broke first, and then the node may have done the call or not. So it may if this is
  // cancelled.
  Task<std::optional<Reply>> call(Call call, Node::Output output = {});

  void cut() { channel_->cut(); }
  bool is_broken() const { return is_broken_; }

 private:
  struct Pending {
    Node::Output output;
    std::optional<Reply> reply;
    Notifier ended;
  };

  Task<Result<>> receive_replies();

  std::unique_ptr<Channel> channel_;
  std::map<uint64_t, Pending> pending_;
  uint64_t last_id_ = 0;
  bool is_broken_ = false;
};

}  // namespace airlock::link
