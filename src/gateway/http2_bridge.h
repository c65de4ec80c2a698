// Joins the streams of a guest's HTTP/2 connection to those of an origin's. It does no I/O.
//
// A side may send more only once the other has taken what it sent before, so the windows and Backlog bound
// all that is held here.
#pragma once

#include <map>
#include <memory>

#include "gateway/http2_session.h"
#include "gateway/inspector.h"

namespace airlock::gateway {

class Http2Bridge {
 public:
  explicit Http2Bridge(Inspector& inspector);
  ~Http2Bridge();

  Http2Session& guest() { return guest_; }
  Http2Session& origin() { return origin_; }

  // That of the first request to be admitted. Requests wait in origin() until it is reached.
  const std::optional<egress::Query>& destination() const { return destination_; }

  // Call one of these once. Replies that have arrived whole are still delivered.
  void origin_reached();
  void origin_lost(const Denial& why);

  // While a reply has bytes held back for masking, look for pauses at intervals of kPause.
  bool waits_for_pause() const { return waits_for_pause_; }
  void look_for_pauses();

 private:
  struct Stream;
  class FromGuest;
  class FromOrigin;

  void open(StreamId id, http::Headers headers, bool has_body);
  void answer(Stream& stream, http::Response reply);
  void part_from_origin(Stream& stream);

  Inspector& inspector_;
  std::map<StreamId, std::shared_ptr<Stream>> by_guest_id_;
  std::map<StreamId, std::shared_ptr<Stream>> by_origin_id_;
  std::optional<egress::Query> destination_;
  enum class Origin { kAwaited, kReached, kLost } state_ = Origin::kAwaited;
  bool waits_for_pause_ = false;
  std::unique_ptr<FromGuest> from_guest_;
  std::unique_ptr<FromOrigin> from_origin_;
  Http2Session guest_;
  Http2Session origin_;
};

}  // namespace airlock::gateway
