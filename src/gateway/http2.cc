#include "gateway/http2.h"

#include "gateway/http2_bridge.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMostInOneWrite = 64 * kKiB;
constexpr Duration kLingerLimit = 5s;

// Whatever one session reads or writes can give the other something to send.
class Http2 {
 public:
  explicit Http2(Inspector& inspector) : inspector_{inspector}, bridge_{inspector} {}

  Task<> run() {
    Channel& guest = inspector_.call().guest;
    co_await race(carry(guest, bridge_.guest()), serve_origin());
    if (!bridge_.guest().is_over()) co_return;
    Clock& clock = inspector_.call().context.clock;
    if (co_await guest.finish())
      std::ignore = co_await with_deadline(clock, kLingerLimit, "close", guest.discard_input());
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
      co_await carry(*call.origin, bridge_.origin());
    }
    bridge_.origin_lost(reached ? Denial::failed("it closed the connection without a reply")
                                : reached.error());
    call.hang_up();
    changed_.notify_all();
    co_await Notifier{}.wait();
  }

  Task<> carry(Channel& channel, Http2Session& session) {
    std::ignore = co_await first_of(read(channel, session), write(channel, session));
  }

  Task<Result<>> read(Channel& channel, Http2Session& session) {
    for (bool more = true; more;) {
      CO_TRY(session.receive(channel.input()));
      channel.consume(channel.input().size());
      changed_.notify_all();
      CO_TRY(more, co_await channel.fill());
    }
    co_return Result<>{};
  }

  Task<Result<>> write(Channel& channel, Http2Session& session) {
    while (true) {
      size_t total = 0;
      while (total < kMostInOneWrite) {
        CO_TRY(const std::string_view bytes, session.produce());
        if (bytes.empty()) break;
        channel.queue(bytes);
        total += bytes.size();
      }
      if (total > 0) {
        changed_.notify_all();
        CO_TRY(co_await channel.flush());
      } else if (session.is_over()) {
        co_return Result<>{};
      } else {
        co_await changed_.wait();
      }
    }
  }

  Inspector& inspector_;
  Http2Bridge bridge_;
  Notifier changed_;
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
