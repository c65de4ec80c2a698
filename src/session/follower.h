#pragma once

#include <functional>
#include <utility>
#include <variant>

#include "session/agents.h"
#include "session/attachment.h"
#include "session/tether.h"

namespace airlock::session {

// The events of a stream from the guest, which is opened again whenever the sandbox gets a new VM.
template <typename Source, typename Item>
class Follower {
 public:
  // Gives a stream that goes on from where the last one was.
  using Open = std::function<Task<Result<Source>>(agent::Client&)>;
  using News = std::variant<Item, Reconnecting, Reconnected>;

  Follower(Tether& tether, Agents& agents, Epoch since, Source source, Open open)
      : tether_{tether}, agents_{agents}, since_{since}, source_{std::move(source)}, open_{std::move(open)} {}

  Epoch since() const { return since_; }
  const Source& source() const { return *source_; }  // Not between Reconnecting and Reconnected.

  Task<Result<News>> next() {
    if (reconnecting_) {
      CO_TRY(co_await reconnect());
      reconnecting_ = false;
      co_return Reconnected{since_.generation};
    }
    const Result<> received = arrived_ ? Result<>{} : co_await tether_.guard(since_, receive());
    if (received) co_return *std::exchange(arrived_, std::nullopt);
    if (!tether_.is_interruption(received.error(), since_)) co_return Failure{received.error()};
    source_.reset();
    reconnecting_ = true;
    co_return Reconnecting{since_.generation};
  }

 private:
  // What these two get just as their caller is cancelled stays for the next call.
  Task<Result<>> receive() {
    CO_TRY(arrived_, co_await source_->next());
    co_return Result<>{};
  }

  Task<Result<>> open() {
    CO_TRY(auto client, co_await agents_.reconnect(tether_.sandbox(), tether_.use()));
    CO_TRY(source_, co_await open_(client));
    co_return Result<>{};
  }

  Task<Result<>> reconnect() {
    while (!source_) {
      CO_TRY(co_await tether_.wait_until_usable());
      since_ = tether_.epoch();
      const Result<> opened = co_await tether_.guard(since_, open());
      if (!opened && tether_.is_current(since_)) co_return opened;
    }
    co_return Result<>{};
  }

  Tether& tether_;
  Agents& agents_;
  Epoch since_;
  std::optional<Source> source_;
  Open open_;
  std::optional<Item> arrived_;
  bool reconnecting_ = false;
};

}  // namespace airlock::session
