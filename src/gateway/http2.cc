#include "gateway/http2.h"

#include "gateway/http2_bridge.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMostInOneWrite = 64 * kKiB;

// Whatever one session reads or writes can give the other something to send.
class Http2 {
 public:
  explicit Http2(Inspector& inspector) : inspector_{inspector}, bridge_{inspector} {}

  Task<> run() {
    Channel& guest = inspector_.call().guest;
    co_await race(carry(guest, bridge_.guest()), serve_origin());
    if (!bridge_.guest().is_over()) co_return;
    if (co_await guest.finish())
      std::ignore = co_await with_deadline(clock_, kLingerLimit, "close", guest.discard_input());
  }

 private:
  // Never ends: the guest may still have replies to read.
  Task<> serve_origin() {
    Call& call = inspector_.call();
    while (!call.origin && !bridge_.destination()) co_await changed_.wait();
    Allowed<> reached;
    if (!call.origin) reached = co_await inspector_.reach(*bridge_.destination(), kOfferHttp2);
    if (reached) {
      bridge_.origin_reached();
      co_await race(carry(*call.origin, bridge_.origin()), look_for_pauses());
    }
    bridge_.origin_lost(reached ? Denial::failed("it closed the connection without a reply")
                                : reached.error());
    call.hang_up();
    changed_.notify_all();
    co_await Notifier{}.wait();
  }

  Task<> look_for_pauses() {
    while (true) {
      while (!bridge_.waits_for_pause()) co_await held_back_.wait();
      co_await clock_.sleep(kPause);
      bridge_.look_for_pauses();
      changed_.notify_all();
    }
  }

  Task<> carry(Channel& channel, Http2Session& session) {
    std::ignore = co_await first_of(read(channel, session), write(channel, session));
  }

  Task<Result<>> read(Channel& channel, Http2Session& session) {
    for (bool more = true; more;) {
      CO_TRY(session.receive(channel.input()));
      channel.consume(channel.input().size());
      changed_.notify_all();
      if (bridge_.waits_for_pause()) held_back_.notify_all();
      CO_TRY(more, co_await channel.fill());
    }
    co_return Result<>{};
  }

  Task<Result<>> write(Channel& channel, Http2Session& session) {
    while (true) {
      const uint64_t closed = session.streams_closed();  // One can close with nothing sent.
      size_t total = 0;
      while (total < kMostInOneWrite) {
        CO_TRY(const std::string_view bytes, session.produce());
        if (bytes.empty()) break;
        channel.queue(bytes);
        total += bytes.size();
      }
      if (total > 0 || session.streams_closed() != closed) {
        changed_.notify_all();
        if (auto flushed = co_await channel.flush(); !flushed) {
          co_await clock_.sleep(kLingerLimit);
          co_return flushed;
        }
      } else if (session.is_over()) {
        co_return Result<>{};
      } else {
        co_await changed_.wait();
      }
    }
  }

  Inspector& inspector_;
  Clock& clock_ = inspector_.call().context.clock;
  Http2Bridge bridge_;
  Notifier changed_;
  Notifier held_back_;
};

}  // namespace

Http2Place take_http2_place(Context& context) {
  if (context.http2_connections >= kMostHttp2Connections) return nullptr;
  ++context.http2_connections;
  return {&context, [](Context* shared) { --shared->http2_connections; }};
}

Task<> serve_http2(Inspector& inspector, Http2Place place) {
  if (!place) {
    inspector.refuse_unread(Denial::refused("gateway: too many HTTP/2 connections"));
    co_return;
  }
  Http2 http2{inspector};
  co_await http2.run();
}

}  // namespace airlock::gateway
