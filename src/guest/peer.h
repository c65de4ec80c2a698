// The guest's end of one connection from the host. Every call blocks.
#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "wire/frame.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

// What ends a call. A call with more to say queues the rest before it.
using Answer = Result<wire::Reply>;

// `done`, unless `outcome` is an error.
Answer done(const Result<>& outcome = {});

class Peer {
 public:
  explicit Peer(Fd socket) : socket_{std::move(socket)} {}

  // Replies wait for each other, to share a packet. Whatever waits for the host sends them first.
  Result<> queue(const wire::Reply& reply);
  Result<> queue_answer(const Answer& answer);
  Result<> flush();
  Result<> send_data(std::string_view data);

  // The frame is valid until the next call.
  Result<wire::Frame> receive();
  Result<wire::Request> receive_request();

  // Returns `descriptors` once one of them has an event. Fails if the host hangs up first.
  Result<std::vector<pollfd>> wait(std::vector<pollfd> descriptors);

  // For a call that leaves frames behind.
  const Fd& socket() const { return socket_; }

  // Makes this and every later call fail. The one thing that another thread may do.
  void hang_up() const;

 private:
  Result<> send(std::string_view data);

  Fd socket_;
  wire::FrameDecoder decoder_;
  std::string queued_;
};

Result<wire::Request> parse_request(const wire::Frame& frame);

}  // namespace airlock::guest
