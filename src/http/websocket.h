// An open WebSocket, at either end. Get one from Exchange::upgrade or Client::upgrade.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/task.h"
#include "base/units.h"

namespace airlock::http {

inline constexpr uint16_t kCloseNormal = 1000;
inline constexpr uint16_t kClosePolicy = 1008;
inline constexpr uint16_t kCloseInternalError = 1011;
inline constexpr uint16_t kCloseRestart = 1012;

inline constexpr Duration kCloseAnswerTime = 5s;

// One task may receive while any number send. Cancelling a call harms nothing: a message that was on its way
// in goes to the next receive, and one that was on its way out still goes whole.
class WebSocket {
 public:
  struct Message {
    std::string data;
    bool binary = false;  // Text is valid UTF-8.
    bool operator==(const Message&) const = default;
  };

  virtual ~WebSocket() = default;

  // Gives nothing once either end has closed. A message past the limit closes with 1009 and gives kTooLarge;
  // a lost connection or a broken frame gives kUnavailable. Pings are answered only during a receive.
  virtual Task<Result<std::optional<Message>>> receive() = 0;

  // For the messages that follow: a peer can be held to small ones until it has shown a credential.
  virtual void set_message_limit(size_t limit) = 0;

  virtual Task<Result<>> send(Message message) = 0;

  // Sends a pong, which needs no answer. A ping's answer would wait behind what the peer is sending, and hold
  // up its reading; with back-pressure both ways, for ever.
  virtual Task<Result<>> heartbeat() = 0;

  // Waits kCloseAnswerTime for the peer's answer. After kCloseNormal it first waits, as a send would, while a
  // slow reader has yet to be given all that was sent. `reason` is cut to fit. A second close does nothing.
  virtual Task<> close(uint16_t code, std::string reason) = 0;

  // The code that the peer closed with, or 0.
  virtual uint16_t close_code() const = 0;
};

}  // namespace airlock::http
