#include "api/native/frames.h"

#include <algorithm>
#include <limits>

#include "api/native/errors.h"
#include "api/native/requests.h"
#include "api/native/schemas.h"

namespace airlock::api::native {
namespace {

std::string_view kind_name(agent::FileEvent::Kind kind) {
  using enum agent::FileEvent::Kind;
  switch (kind) {
    case kCreated:
      return "created";
    case kModified:
      return "modified";
    case kRemoved:
      return "removed";
    case kRenamed:
      return "renamed";
    case kAttributes:
      return "chmod";
    case kOverflowed:
      return "unknown";
  }
  std::unreachable();
}

struct ClientFrameShape {
  std::string_view name;
  ClientFrame::Type type;
  Schema schema;
};

std::vector<ClientFrameShape> client_frame_shapes() {
  using enum ClientFrame::Type;
  using shape::object;
  const Property seq = shape::maybe("seq", shape::integer(0, std::numeric_limits<int64_t>::max()));
  return {{"attach", kAttach, object({{"token", shape::string()}})},
          {"input", kInput, object({seq, {"data_base64", schemas::base64()}})},
          {"close_stdin", kCloseStdin, object({seq})},
          {"signal", kSignal, object({seq, {"signal", schemas::signal_number()}})},
          {"resize", kResize, object({{"cols", shape::integer()}, {"rows", shape::integer()}})},
          {"heartbeat", kHeartbeat, object({seq})},
          {"close", kClose, object({})}};
}

}  // namespace

Frame::Frame(std::string_view frame_type, std::initializer_list<Json::Member> members,
             std::optional<uint64_t> frame_id)
    : type{frame_type}, json{Json::object({{"type", frame_type}})}, id{frame_id} {
  for (const auto& [key, value] : members) json.add(key, value);
}

Frame error_frame(std::string_view code, const Error& error) {
  return {"error",
          {{"code", code},
           {"message", public_message(error)},
           {"retryable", is_retryable(error)},
           {"details", details_json(error)}}};
}

Frame closed_frame(std::string_view reason) { return {"closed", {{"reason", reason}}}; }

std::optional<Frame> Narrator::tell(const Result<session::Event>& event) {
  if (event)
    return std::visit([this](const auto& held) -> std::optional<Frame> { return this->frame_for(held); },
                      *event);
  if (detail_of(event.error(), "reason") == "session_ended") {
    ending_ = "revoked";
    return std::nullopt;
  }
  ending_ = "error";
  return error_frame("backend_stream_error", event.error());
}

Frame Narrator::frame_for(const session::Started& started) const {
  return {"process_started", {{"process_id", session_.text()}, {"pid", started.pid}}};
}

Frame Narrator::frame_for(const session::NotStarted& failure) {
  ending_ = "error";
  const bool has_reason = !detail_of(failure.why, "reason").empty();
  return error_frame(
      "process_not_started",
      has_reason ? failure.why : with_detail(Failure{failure.why}, "reason", "start_failed").error());
}

Frame Narrator::frame_for(const agent::Output& output) {
  return {output.source == agent::Output::Source::kStderr ? "stderr" : "stdout",
          {{"seq", output.seq}, {"data_base64", Json::base64(output.data)}},
          output.position};
}

Frame Narrator::frame_for(const agent::Gap& gap) {
  const bool first = !std::exchange(skipped_, true);
  if (session_.kind != SessionKind::kFileWatch) {
    return {"resync_required", {{"reason", "cursor_out_of_window"}}, gap.position};
  }
  return {"resync_required",
          {{"reason", resumed_ && first ? "cursor_replay_unavailable" : "file_watch_restarted"}}};
}

Frame Narrator::frame_for(const agent::Exit& exit) {
  ending_ = "backend_closed";
  return {"process_exited",
          {{"process_id", session_.text()},
           {"exit_code", exit.code},
           {"status", status_name(exit.status)},
           {"output_truncated", skipped_}}};
}

// It has an id only so that a client that reconnects sends one, and is told that it may have missed events.
Frame Narrator::frame_for(const session::FileChanged& change) {
  return {"file_event",
          {{"seq", change.seq}, {"path", change.path}, {"kind", kind_name(change.kind)}},
          change.seq};
}

Frame Narrator::frame_for(const session::OutputEnded&) { return {"stdout_closed", {}}; }

std::optional<Frame> Narrator::frame_for(const session::Disconnected&) {
  ending_ = "backend_closed";
  return std::nullopt;
}

Frame Narrator::frame_for(const session::Reconnecting& lost) {
  return {"backend_reconnecting",
          {{"reason", "route_generation_changed"}, {"route_generation", lost.generation}}};
}

Frame Narrator::frame_for(const session::Reconnected& back) const {
  return {"backend_reconnected", {{"route_generation", back.generation}, {"current_node_id", node_id_}}};
}

Frame Narrator::frame_for(const session::Rewound& rewound) {
  return {"resync_required", {{"reason", "process_stream_reconnected"}}, rewound.position};
}

Result<ClientFrame> ClientFrame::parse(std::string_view text) {
  static const std::vector<ClientFrameShape> shapes = client_frame_shapes();
  TRY(const JsonDocument document, JsonDocument::parse(text));
  const JsonView json = document.root();
  const auto shape = std::ranges::find(shapes, json["type"].string().value_or(""), &ClientFrameShape::name);
  if (shape == shapes.end()) {
    return invalid_field("type", "must be attach, input, close_stdin, signal, resize, heartbeat or close");
  }
  TRY(check(shape->schema, json));
  // The schemas of attach, resize and close have no `seq`, and so let any through.
  ClientFrame frame{.type = shape->type, .seq = std::max<int64_t>(json["seq"].integer().value_or(0), 0)};
  if (frame.type == Type::kAttach) frame.token = json["token"].text();
  if (frame.type == Type::kSignal) frame.signal = *json["signal"].integer();
  if (frame.type == Type::kResize) frame.size = *read_terminal_size(json);
  if (frame.type == Type::kInput) {
    TRY(frame.data, read_data(json));
  }
  return frame;
}

std::string_view status_name(agent::Exit::Status status) {
  switch (status) {
    case agent::Exit::Status::kExited:
      return "exited";
    case agent::Exit::Status::kSignaled:
      return "signaled";
    case agent::Exit::Status::kTimedOut:
      return "timed_out";
  }
  std::unreachable();
}

}  // namespace airlock::api::native
