// Connections to servers that are trusted, kept from one request to the next.
#pragma once

#include <list>

#include "base/clock.h"
#include "base/stream.h"

namespace airlock::http {

class Connection;

// A request is never sent twice. Instead a kept connection must answer a ping before it is given one, which
// says as much as a handshake would: so a server that has gone, hangs or is cut off is sent nothing.
class Pool {
 public:
  // A server that will take another request on the connection answers a GET of this with 204.
  static constexpr std::string_view kPingPath = "/ping";
  static constexpr Duration kTimeToPing = 1s;

  static constexpr size_t kMostIdle = 256;  // To all servers together.
  static constexpr Duration kLongestIdle = 30s;

  // An older connection gets no more requests, so a server's name and certificate are checked this often.
  static constexpr Duration kLongestLife = 5min;

  using Dial = std::function<Task<Result<std::unique_ptr<Stream>>>(std::string address)>;

  struct Line {
    std::string address;
    std::shared_ptr<Connection> connection;
    Time opened_at;
    Time idle_since;
  };

  Pool(Clock& clock, Dial dial) : clock_{clock}, dial_{std::move(dial)} {}

  // A kept connection or a new one. Only the ping has a deadline.
  Task<Result<Line>> take(std::string address);

  // Only one whose last request was sent and answered in full.
  void keep(Line line);

  // Never ends.
  Task<> close_unused();

 private:
  Clock& clock_;
  Dial dial_;
  std::list<Line> idle_;  // The longest idle comes first.
  Notifier kept_;
};

}  // namespace airlock::http
