#include "gateway/http2_session.h"

#include <nghttp2/nghttp2.h>

#include <array>
#include <new>
#include <vector>

#include "base/text.h"
#include "gateway/http1_message.h"

namespace airlock::gateway {
namespace {

constexpr uint32_t kMostStreams = 100;
constexpr size_t kMostQueuedFrames = 1000;

std::string_view as_text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}
uint8_t* as_bytes(const std::string& text) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
}

// nghttp2 copies them, and puts the names in lower case.
std::vector<nghttp2_nv> to_pairs(const http::Headers& headers, size_t secret = 0) {
  std::vector<nghttp2_nv> pairs;
  for (const auto& [name, value] : headers) {
    pairs.push_back({as_bytes(name), as_bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  for (nghttp2_nv& pair : std::span{pairs}.last(secret)) pair.flags = NGHTTP2_NV_FLAG_NO_INDEX;
  return pairs;
}

}  // namespace

// An exception cannot unwind through C, so running out of memory in one of these ends the process.
struct Http2Session::Callbacks {
  static Http2Session& of(void* self) { return *static_cast<Http2Session*>(self); }

  static int begin_headers(nghttp2_session*, const nghttp2_frame*, void* self) noexcept {
    of(self).arriving_ = {};
    of(self).arriving_bytes_ = 0;
    return 0;
  }

  static int header(nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_size,
                    const uint8_t* value, size_t value_size, uint8_t, void* self) noexcept {
    constexpr size_t kPseudoHeaders = 4;
    Http2Session& session = of(self);
    session.arriving_bytes_ += name_size + value_size;
    if (session.arriving_bytes_ > kLongestHead ||
        session.arriving_.size() >= http::kMostHeaders + kPseudoHeaders) {
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;  // Resets the stream.
    }
    session.arriving_.add(std::string{as_text(name, name_size)},
                          std::string{trim(as_text(value, value_size))});
    return 0;
  }

  static int frame(nghttp2_session*, const nghttp2_frame* frame, void* self) noexcept {
    Listener& listener = of(self).listener_;
    const nghttp2_frame_hd& head = frame->hd;
    if (head.type == NGHTTP2_GOAWAY) listener.on_farewell();
    if (head.type != NGHTTP2_HEADERS && head.type != NGHTTP2_DATA) return 0;
    const bool is_last = (head.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (head.type == NGHTTP2_HEADERS)
      listener.on_headers(head.stream_id, std::move(of(self).arriving_), is_last);
    if (is_last) listener.on_end(head.stream_id);
    return 0;
  }

  static int data(nghttp2_session*, uint8_t, StreamId stream, const uint8_t* bytes, size_t size,
                  void* self) noexcept {
    of(self).listener_.on_data(stream, as_text(bytes, size));
    return 0;
  }

  static int close(nghttp2_session*, StreamId stream, uint32_t error, void* self) noexcept {
    ++of(self).streams_closed_;
    of(self).listener_.on_close(stream, static_cast<StreamError>(error));
    return 0;
  }

  static ssize_t read_body(nghttp2_session* session, StreamId stream, uint8_t* out, size_t most,
                           uint32_t* flags, nghttp2_data_source*, void* self) noexcept {
    Listener& listener = of(self).listener_;
    Outgoing* const body = listener.body_of(stream);
    if (body == nullptr) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const size_t count = body->take({reinterpret_cast<char*>(out), most});
    listener.on_sent(stream, count);
    if (!body->is_empty() || !body->has_ended)
      return count > 0 ? static_cast<ssize_t>(count) : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (const auto pairs = to_pairs(body->trailers); !pairs.empty()) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      if (nghttp2_submit_trailer(session, stream, pairs.data(), pairs.size()) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return static_cast<ssize_t>(count);
  }

  static constexpr nghttp2_data_provider kBody{.source = {}, .read_callback = read_body};
};

void Outgoing::add(std::string_view data) {
  if (data.empty()) return;
  // Pieces are neither so small that they cost more to hold, nor so large that taking from them does.
  if (pieces_.empty() || pieces_.back().size() >= 4 * kKiB) pieces_.emplace_back();
  pieces_.back() += data;
}

size_t Outgoing::take(std::span<char> out) {
  size_t total = 0;
  while (!pieces_.empty() && total < out.size()) {
    const size_t count = pieces_.front().copy(&out[total], out.size() - total);
    total += count;
    if (pieces_.front().erase(0, count).empty()) pieces_.pop_front();
  }
  return total;
}

Http2Session::Http2Session(Role role, Listener& listener, int32_t window) : listener_{listener} {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
    throw std::bad_alloc{};
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::frame);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::data);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::close);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  // Real servers send values with spaces around them, and real clients take them.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 4 * kLongestHead);
  const auto make = role == Role::kServer ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
  const int status = make(&session_, callbacks, this, options);
  nghttp2_session_callbacks_del(callbacks);
  nghttp2_option_del(options);
  if (status != 0) throw std::bad_alloc{};

  // Neither push nor CONNECT for WebSocket is offered, so clients use HTTP/1.1 for the latter.
  const std::array<nghttp2_settings_entry, 3> settings{{
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, static_cast<uint32_t>(window / 4)},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kLongestHead},
      role == Role::kServer ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams}
                            : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
  }};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, window);
}

Http2Session::~Http2Session() { nghttp2_session_del(session_); }

Result<> Http2Session::receive(std::string_view bytes) {
  if (nghttp2_session_get_outbound_queue_size(session_) > kMostQueuedFrames) {
    return fail(Code::kExhausted, "HTTP/2: the peer sends, and does not read");
  }
  const ssize_t used =
      nghttp2_session_mem_recv(session_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (used < 0) return fail(Code::kInvalid, "HTTP/2: {}", nghttp2_strerror(static_cast<int>(used)));
  return {};
}

Result<std::string_view> Http2Session::produce() {
  const uint8_t* bytes = nullptr;
  const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
  if (size < 0) return fail(Code::kInternal, "HTTP/2: {}", nghttp2_strerror(static_cast<int>(size)));
  return as_text(bytes, static_cast<size_t>(size));
}

bool Http2Session::is_over() const {
  return nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0;
}

std::optional<StreamId> Http2Session::send_request(const http::Headers& headers, size_t secret,
                                                   bool has_body) {
  if (nghttp2_session_check_request_allowed(session_) == 0) return std::nullopt;
  const auto pairs = to_pairs(headers, secret);
  const StreamId stream = nghttp2_submit_request(session_, nullptr, pairs.data(), pairs.size(),
                                                 has_body ? &Callbacks::kBody : nullptr, nullptr);
  return stream > 0 ? std::optional{stream} : std::nullopt;
}

void Http2Session::send_interim(StreamId stream, const http::Headers& headers) {
  constexpr size_t kBusy = 16;  // They are only hints, and no window limits their number.
  if (nghttp2_session_get_outbound_queue_size(session_) > kBusy) return;
  const auto pairs = to_pairs(headers);
  nghttp2_submit_headers(session_, NGHTTP2_FLAG_NONE, stream, nullptr, pairs.data(), pairs.size(), nullptr);
}

void Http2Session::send_reply(StreamId stream, const http::Headers& headers, bool has_body) {
  const auto pairs = to_pairs(headers);
  if (nghttp2_submit_response(session_, stream, pairs.data(), pairs.size(),
                              has_body ? &Callbacks::kBody : nullptr) != 0) {
    reset(stream, StreamError::kInternal);
  }
}

// This fails for a body that was not waiting, which is as good.
void Http2Session::resume(StreamId stream) { nghttp2_session_resume_data(session_, stream); }

void Http2Session::release(StreamId stream, size_t bytes) {
  release_stream(stream, bytes);
  release_connection(bytes);
}

void Http2Session::release_stream(StreamId stream, size_t bytes) {
  if (bytes > 0) nghttp2_session_consume_stream(session_, stream, bytes);
}

void Http2Session::release_connection(size_t bytes) {
  if (bytes > 0) nghttp2_session_consume_connection(session_, bytes);
}

void Http2Session::reset(StreamId stream, StreamError error) {
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream, static_cast<uint32_t>(error));
}

void Http2Session::say_farewell() {
  if (std::exchange(said_farewell_, true)) return;
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(session_),
                        NGHTTP2_NO_ERROR, nullptr, 0);
}

}  // namespace airlock::gateway
