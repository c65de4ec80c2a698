#include "gateway/http2_bridge.h"

#include "gateway/authority.h"
#include "gateway/http1_message.h"
#include "gateway/http2_backlog.h"

namespace airlock::gateway {
namespace {

// The guest is near, and an origin may be far.
constexpr int32_t kGuestWindow = kMiB;
constexpr int32_t kOriginWindow = 4 * kMiB;

// More than a guest may have open, since those that it has reset stay until the origin has heard.
constexpr size_t kMostOriginStreams = 256;

template <typename Map>
auto* find(const Map& streams, StreamId id) {
  const auto found = streams.find(id);
  return found == streams.end() ? nullptr : found->second.get();
}

Allowed<RequestHead> read_request(http::Headers headers, bool has_body) {
  RequestHead head{.method = std::string{headers.get(":method").value_or("")},
                   .target = std::string{headers.get(":path").value_or("")},
                   .has_body = has_body};
  for (const auto& [name, value] : headers) {
    if (name != ":authority" && name != "host") continue;
    if (head.authority && Authority::parse(*head.authority) != Authority::parse(value)) {
      return std::unexpected{Denial::malformed(":authority and host name different hosts")};
    }
    head.authority = value;
  }
  // Whatever is behind the origin may speak HTTP/1.1, where a space ends the target.
  if (head.target.contains(' ')) return std::unexpected{Denial::malformed("its target has a space")};
  headers.remove_if(
      [](const http::Field& field) { return field.name.starts_with(':') || field.name == "host"; });

  // nghttp2 has checked both: the one says "trailers", and the other is held to.
  http::Headers kept;
  for (const char* const name : {"te", "content-length"}) {
    if (const auto value = headers.get(name)) kept.add(name, std::string{*value});
  }
  drop_hop_headers(headers);
  for (const auto& [name, value] : kept) headers.add(name, value);
  head.headers = std::move(headers);
  return head;
}

http::Headers masked(const http::Headers& headers, const Masker& masker) {
  http::Headers result;
  for (http::Field field : headers) {
    masker.mask(field.name);
    masker.mask(field.value);
    result.add(std::move(field.name), std::move(field.value));
  }
  return result;
}

}  // namespace

struct Http2Bridge::Stream {
  Stream(Http2Bridge& bridge, size_t& spare)
      : upload_owed{bridge.guest_, spare}, download_owed{bridge.origin_, spare} {}

  bool waits_for_pause() const { return has_guest && !reply_has_length && ticket.masker.holds_back(); }

  StreamId guest_id = 0;
  StreamId origin_id = 0;
  bool has_guest = true;  // Each side's stream closes in its own time.
  bool has_origin = false;
  bool wants_head = false;
  Ticket ticket;
  Outgoing upload;
  Outgoing download;
  Backlog upload_owed;
  Backlog download_owed;
  bool reply_has_begun = false;
  bool reply_has_length = false;
  bool reply_is_quiet = false;  // Since pauses were last looked for.
  bool has_whole_reply = false;
};

class Http2Bridge::FromGuest final : public Http2Session::Listener {
 public:
  explicit FromGuest(Http2Bridge& bridge) : bridge_{bridge} {}

  // A request's trailers are dropped: they could hold headers that nobody has judged.
  void on_headers(StreamId id, http::Headers headers, bool is_last) override {
    if (headers.get(":method")) bridge_.open(id, std::move(headers), !is_last);
  }

  void on_data(StreamId id, std::string_view data) override {
    Stream* const stream = find(bridge_.by_guest_id_, id);
    if (stream == nullptr || !stream->has_origin) return bridge_.guest_.release(id, data.size());
    stream->upload_owed.add(data.size());
    stream->upload.add(data);
    bridge_.origin_.resume(stream->origin_id);
  }

  void on_end(StreamId id) override {
    Stream* const stream = find(bridge_.by_guest_id_, id);
    if (stream == nullptr || !stream->has_origin) return;
    stream->upload.has_ended = true;
    bridge_.origin_.resume(stream->origin_id);
  }

  void on_close(StreamId id, StreamError error) override {
    const auto entry = bridge_.by_guest_id_.extract(id);
    if (entry.empty()) return;
    Stream& stream = *entry.mapped();
    stream.has_guest = false;
    stream.download = {};
    stream.download_owed.remove(stream.origin_id);
    const bool was_whole = error == StreamError::kNone && stream.upload.has_ended && stream.has_whole_reply;
    if (stream.has_origin && !was_whole) bridge_.origin_.reset(stream.origin_id, StreamError::kCancelled);
  }

  void on_farewell() override {}

  Outgoing* body_of(StreamId id) override {
    Stream* const stream = find(bridge_.by_guest_id_, id);
    return stream == nullptr ? nullptr : &stream->download;
  }

  void on_sent(StreamId id, size_t bytes) override {
    Stream& stream = *find(bridge_.by_guest_id_, id);
    stream.download_owed.remove(stream.origin_id, bytes);
  }

 private:
  Http2Bridge& bridge_;
};

class Http2Bridge::FromOrigin final : public Http2Session::Listener {
 public:
  explicit FromOrigin(Http2Bridge& bridge) : bridge_{bridge} {}

  void on_headers(StreamId id, http::Headers headers, bool is_last) override {
    Stream* const stream = wanted(id);
    if (stream == nullptr) return;
    headers = masked(headers, stream->ticket.masker);
    if (stream->reply_has_begun) {
      stream->download.trailers = std::move(headers);
    } else if (headers.get(":status").value_or("").starts_with('1')) {
      bridge_.guest_.send_interim(stream->guest_id, headers);
    } else {
      stream->reply_has_begun = true;
      stream->reply_has_length = headers.count("content-length") > 0;
      bridge_.guest_.send_reply(stream->guest_id, headers, !is_last);
    }
  }

  void on_data(StreamId id, std::string_view data) override {
    Stream* const stream = wanted(id);
    if (stream == nullptr) return bridge_.origin_.release(id, data.size());
    stream->download_owed.add(data.size());
    stream->download.add(stream->ticket.masker.feed(data));
    stream->reply_is_quiet = false;
    if (stream->waits_for_pause()) bridge_.waits_for_pause_ = true;
    bridge_.guest_.resume(stream->guest_id);
  }

  void on_end(StreamId id) override {
    Stream* const stream = wanted(id);
    if (stream == nullptr) return;
    stream->download.add(stream->ticket.masker.let_go());
    stream->download.has_ended = stream->has_whole_reply = true;
    bridge_.guest_.resume(stream->guest_id);
  }

  void on_close(StreamId id, StreamError error) override {
    const auto entry = bridge_.by_origin_id_.extract(id);
    if (entry.empty()) return;
    Stream& stream = *entry.mapped();
    bridge_.part_from_origin(stream);
    if (stream.has_guest && !stream.has_whole_reply) {
      bridge_.guest_.reset(stream.guest_id, error == StreamError::kNone ? StreamError::kInternal : error);
    }
  }

  void on_farewell() override { bridge_.guest_.say_farewell(); }

  Outgoing* body_of(StreamId id) override {
    Stream* const stream = find(bridge_.by_origin_id_, id);
    return stream == nullptr ? nullptr : &stream->upload;
  }

  void on_sent(StreamId id, size_t bytes) override {
    Stream& stream = *find(bridge_.by_origin_id_, id);
    stream.upload_owed.remove(stream.guest_id, bytes);
  }

 private:
  // Null once the guest has closed its side.
  Stream* wanted(StreamId id) const {
    Stream* const stream = find(bridge_.by_origin_id_, id);
    return stream != nullptr && stream->has_guest ? stream : nullptr;
  }

  Http2Bridge& bridge_;
};

Http2Bridge::Http2Bridge(Inspector& inspector)
    : inspector_{inspector},
      from_guest_{std::make_unique<FromGuest>(*this)},
      from_origin_{std::make_unique<FromOrigin>(*this)},
      guest_{Http2Session::Role::kServer, *from_guest_, kGuestWindow},
      origin_{Http2Session::Role::kClient, *from_origin_, kOriginWindow} {}

Http2Bridge::~Http2Bridge() = default;

void Http2Bridge::open(StreamId id, http::Headers headers, bool has_body) {
  if (state_ == Origin::kLost || by_origin_id_.size() >= kMostOriginStreams) {
    return guest_.reset(id, StreamError::kRefused);
  }
  const auto stream = by_guest_id_[id] =
      std::make_shared<Stream>(*this, inspector_.call().context.http2_spare_bytes);
  stream->guest_id = id;
  stream->wants_head = headers.get(":method") == "HEAD";
  auto head = read_request(std::move(headers), has_body);
  auto ticket = head ? inspector_.admit(*head) : std::unexpected{inspector_.refuse_unread(head.error())};
  if (!ticket) return answer(*stream, std::move(ticket).error());
  if (!destination_) destination_ = ticket->destination;
  if (destination_ != ticket->destination) {
    const Denial elsewhere{.status = 421, .rule = "gateway: one host for each HTTP/2 connection"};
    return answer(*stream, inspector_.turn_back(ticket->decision, elsewhere));
  }

  http::Headers sent{{.name = ":method", .value = head->method},
                     {.name = ":scheme", .value = inspector_.is_secure() ? "https" : "http"},
                     {.name = ":authority", .value = *head->authority},
                     {.name = ":path", .value = head->target}};
  for (const auto& [name, value] : head->headers) sent.add(name, value);
  const auto origin_id = origin_.send_request(sent, ticket->credentials.size(), has_body);
  if (!origin_id) return guest_.reset(id, StreamError::kRefused);
  stream->origin_id = *origin_id;
  stream->has_origin = true;
  stream->ticket = *std::move(ticket);
  by_origin_id_[*origin_id] = stream;
  if (state_ == Origin::kReached) inspector_.pass(stream->ticket);
}

void Http2Bridge::answer(Stream& stream, http::Response reply) {
  if (!inspector_.call().explains()) return guest_.reset(stream.guest_id, StreamError::kInternal);
  http::Headers headers{{.name = ":status", .value = std::to_string(reply.status)}};
  for (const auto& [name, value] : reply.headers) headers.add(name, value);
  stream.download.add(reply.body);
  stream.download.has_ended = true;
  guest_.send_reply(stream.guest_id, headers, !stream.wants_head);
}

// What the guest still sends is dropped.
void Http2Bridge::part_from_origin(Stream& stream) {
  stream.has_origin = false;
  stream.upload = {};
  stream.upload_owed.remove(stream.guest_id);
}

// An origin that is silent while the guest has yet to read may only be waiting for its window.
void Http2Bridge::look_for_pauses() {
  waits_for_pause_ = false;
  for (const auto& [id, stream] : by_origin_id_) {
    if (!stream->waits_for_pause()) continue;
    if (std::exchange(stream->reply_is_quiet, stream->download.is_empty())) {
      stream->download.add(stream->ticket.masker.let_go());
      guest_.resume(stream->guest_id);
    } else {
      waits_for_pause_ = true;
    }
  }
}

void Http2Bridge::origin_reached() {
  state_ = Origin::kReached;
  for (const auto& [id, stream] : by_origin_id_) inspector_.pass(stream->ticket);
}

void Http2Bridge::origin_lost(const Denial& why) {
  state_ = Origin::kLost;
  for (const auto& [id, stream] : std::exchange(by_origin_id_, {})) {
    part_from_origin(*stream);
    if (!stream->has_guest || stream->has_whole_reply) continue;
    if (stream->reply_has_begun) {
      guest_.reset(stream->guest_id, StreamError::kInternal);
    } else {
      answer(*stream, inspector_.turn_back(stream->ticket.decision, why));
    }
  }
  guest_.say_farewell();
}

}  // namespace airlock::gateway
