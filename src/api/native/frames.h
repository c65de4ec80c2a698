// The JSON frames of a session's stream, which are the same in server-sent events and on a WebSocket.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "api/json.h"
#include "model/session.h"
#include "session/attachment.h"

namespace airlock::api::native {

struct Frame {
  Frame(std::string_view frame_type, std::initializer_list<Json::Member> members,
        std::optional<uint64_t> frame_id = {});

  std::string_view type;
  Json json;
  std::optional<uint64_t> id;  // What a reader comes back with.
};

Frame error_frame(std::string_view code, const Error& error);
Frame closed_frame(std::string_view reason);

// Turns what one attachment gives into frames.
class Narrator {
 public:
  Narrator(SessionId session, bool resumed, std::string node_id)
      : session_{session}, resumed_{resumed}, node_id_{std::move(node_id)} {}

  // Nothing for the end of a revoked session or of a connection, which the `closed` frame tells.
  std::optional<Frame> tell(const Result<session::Event>& event);

  SessionKind kind() const { return session_.kind; }

  // The reason for the `closed` frame, once the stream is over.
  std::optional<std::string_view> ending() const { return ending_; }

 private:
  Frame frame_for(const session::Started& started) const;
  Frame frame_for(const session::NotStarted& failure);
  static Frame frame_for(const agent::Output& output);
  Frame frame_for(const agent::Gap& gap);
  Frame frame_for(const agent::Exit& exit);
  static Frame frame_for(const session::FileChanged& change);
  static Frame frame_for(const session::OutputEnded& ended);
  std::optional<Frame> frame_for(const session::Disconnected& gone);
  static Frame frame_for(const session::Reconnecting& lost);
  Frame frame_for(const session::Reconnected& back) const;
  static Frame frame_for(const session::Rewound& rewound);

  SessionId session_;
  bool resumed_;
  std::string node_id_;
  bool skipped_ = false;
  std::optional<std::string_view> ending_;
};

struct ClientFrame {
  enum class Type { kAttach, kInput, kCloseStdin, kSignal, kResize, kHeartbeat, kClose };

  static Result<ClientFrame> parse(std::string_view text);

  Type type = Type::kClose;
  int64_t seq = 0;
  std::string token;   // Of kAttach.
  std::string data;    // Of kInput, decoded.
  int64_t signal = 0;  // Of kSignal.
  PtySize size;        // Of kResize, not yet checked.
};

std::string_view status_name(agent::Exit::Status status);

}  // namespace airlock::api::native
