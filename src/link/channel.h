// A connection between two members of a cluster, in mutual TLS. It carries messages, each after its size in
// four big-endian bytes, and may then go on as a plain stream.
#pragma once

#include <memory>
#include <string>

#include "base/units.h"
#include "http/socket.h"
#include "link/trust.h"

namespace airlock::link {

inline constexpr size_t kLargestMessage = 8 * kMiB;

class Channel final : public Duplex {
 public:
  // Neither has a deadline. A peer whose machine has gone is noticed within two minutes of the last traffic.
  static Task<Result<std::unique_ptr<Channel>>> connect(const Trust& trust, http::Endpoint peer);
  static Task<Result<std::unique_ptr<Channel>>> accept(const Trust& trust, Fd socket);

  Channel(std::unique_ptr<Duplex> tls, int socket) : tls_{std::move(tls)}, socket_{socket} {}

  // Cancelling a receive loses nothing. Cancelling a send breaks the channel.
  Task<Result<std::string>> receive();
  Task<Result<>> send(std::string_view message);

  // For several tasks: one runs send_posted(), which ends only with an error, and the others post.
  void post(std::string_view message);
  Task<Result<>> send_posted();
  size_t backlog() const { return outbox_.size(); }

  // Fails what is under way, and all that comes later.
  void cut() const;

  // Also fails once the peer has taken nothing for `limit`. Not for a stream, whose reader may be a pager.
  void bear_stalls_for(Duration limit) const;

  Task<Result<size_t>> read_some(std::span<char> buffer) override;
  Task<Result<>> write(std::string_view data) override { return tls_->write(data); }
  Task<Result<>> finish() override { return tls_->finish(); }

 private:
  std::unique_ptr<Duplex> tls_;
  int socket_;  // Which `tls_` owns.
  std::string inbox_;
  size_t taken_ = 0;  // Of the inbox.
  std::string outbox_;
  Notifier posted_;
};

}  // namespace airlock::link
