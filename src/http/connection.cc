#include "http/connection.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/duplex.h"

namespace airlock::http {
namespace {

constexpr size_t kSmallestBuffer = 4 * kKiB;
constexpr size_t kLargestPiece = 256 * kKiB;
constexpr size_t kCheaperToJoin = 64 * kKiB;

}  // namespace

Connection::Connection(Clock& clock, std::unique_ptr<Stream> stream, Duration stall_time, int socket)
    : clock_{clock},
      stream_{std::move(stream)},
      read_stall_time_{stall_time},
      write_stall_time_{stall_time},
      socket_{socket} {}

void Connection::set_stall_times(Duration reading, Duration writing) {
  read_stall_time_ = reading;
  write_stall_time_ = writing;
}

// The kernel wakes a writer only once much of its buffer is free, which takes a slow reader a long time.
bool Connection::peer_took_more() {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (socket_ < 0 || ::getsockopt(socket_, IPPROTO_TCP, TCP_INFO, &info, &size) < 0) return false;
  return std::exchange(acknowledged_, info.tcpi_bytes_acked) != info.tcpi_bytes_acked;
}

bool Connection::all_delivered() const {
  int unacknowledged = 0;
  return socket_ < 0 || ::ioctl(socket_, SIOCOUTQ, &unacknowledged) < 0 || unacknowledged == 0;
}

template <typename T>
Task<Result<T>> Connection::fail_on_stall(std::string_view doing, Duration limit) {
  for (;;) {
    const uint64_t before = moved_;
    co_await clock_.sleep(limit);
    if (moved_ == before && !(torn_ && peer_took_more())) co_return timed_out(doing, limit);
  }
}

Task<Result<size_t>> Connection::receive(std::span<char> into) {
  CO_TRY(const size_t count, co_await stream_->read_some(into));
  moved_ += count;
  co_return count;
}

// The buffer grows only for a peer that keeps filling it, so that idle connections and streams stay small.
Task<Result<size_t>> Connection::fill() {
  const bool was_filled = end_ == buffer_.size();
  if (start_ > 0) std::ranges::copy(buffered(), buffer_.begin());
  end_ -= std::exchange(start_, 0);
  if (end_ == buffer_.size() || (was_filled && buffer_.size() < kLargestPiece)) {
    buffer_.resize(std::max(kSmallestBuffer, 2 * buffer_.size()));
  }
  CO_TRY(const size_t count, co_await receive(std::span{buffer_}.subspan(end_)));
  end_ += count;
  co_return count;
}

Task<Result<bool>> Connection::wait_for_input() {
  if (!buffered().empty()) co_return true;
  if (buffer_.size() > kSmallestBuffer) std::string{}.swap(buffer_);
  start_ = end_ = 0;
  CO_TRY(const size_t count, co_await fill());
  co_return count > 0;
}

Task<Result<Head>> Connection::read_head(Parser::Kind kind, size_t limit) {
  parser_.emplace(kind, limit);
  for (;;) {
    CO_TRY(const auto step, parser_->feed(buffered()));
    start_ += step.used;
    if (parser_->has_head()) break;
    CO_TRY(const size_t count, co_await fill());
    if (count == 0) CO_TRY(parser_->feed_end());
  }
  body_length_ = parser_->head().length;
  co_return std::move(parser_->head());
}

Task<Result<std::string_view>> Connection::read_piece() {
  while (!body_done()) {
    CO_TRY(const auto step, parser_->feed(buffered()));
    start_ += step.used;
    if (!step.body.empty()) co_return step.body;
    if (step.used > 0) continue;
    CO_TRY(const size_t count,
           co_await first_of(fill(), fail_on_stall<size_t>("receive a body", read_stall_time_)));
    if (count == 0) CO_TRY(parser_->feed_end());
  }
  co_return std::string_view{};
}

Task<Result<std::string>> Connection::read_body(size_t limit) {
  std::string body;
  while (body_length_.value_or(0) <= limit) {
    CO_TRY(const std::string_view piece, co_await read_piece());
    if (piece.empty()) co_return body;
    if (body.size() + piece.size() > limit) break;
    body += piece;
  }
  co_return fail(Code::kTooLarge, "the body is longer than {} bytes", limit);
}

Task<Result<size_t>> Connection::read_raw(std::span<char> into) {
  if (buffered().empty()) {
    co_return co_await first_of(receive(into), fail_on_stall<size_t>("receive", read_stall_time_));
  }
  const size_t count = buffered().copy(into.data(), into.size());
  start_ += count;
  co_return count;
}

Task<> Connection::discard_input() {
  do {
    start_ = end_;
  } while ((co_await fill()).value_or(0) > 0);
}

Task<> Connection::wait_for_hang_up() {
  if (!body_done()) co_return co_await discard_input();
  while (buffered().size() < kLargestPiece / 2) {
    if ((co_await fill()).value_or(0) == 0) co_return;
  }
  Notifier never;  // The peer has sent too much to see past. A write will find out.
  co_await never.wait();
}

Task<Result<>> Connection::send(std::span<const std::string_view> parts) {
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const std::string_view piece = rest.substr(0, kLargestPiece);
      CO_TRY(co_await stream_->write(piece));
      moved_ += piece.size();
      rest.remove_prefix(piece.size());
    }
  }
  torn_ = false;
  co_return Result<>{};
}

Task<Result<>> Connection::write(std::string_view first, std::string_view second, std::string_view third) {
  if (std::exchange(torn_, true)) co_return fail(Code::kUnavailable, "an earlier write broke the connection");
  std::array parts{first, second, third};
  std::string joined;
  if (!second.empty() && first.size() + second.size() + third.size() <= kCheaperToJoin) {
    parts = {joined.append(first).append(second).append(third)};
  }
  co_return co_await first_of(send(parts), fail_on_stall<void>("send", write_stall_time_));
}

Task<Result<>> Connection::write_chunk(std::string_view piece) {
  if (piece.empty()) co_return co_await write("0\r\n\r\n");
  co_return co_await write(fmt::format("{:x}\r\n", piece.size()), piece, "\r\n");
}

void Connection::set_reset_on_close(bool reset) {
  reset_on_close_ = reset;
  const ::linger option{.l_onoff = reset ? 1 : 0, .l_linger = 0};
  if (socket_ >= 0) ::setsockopt(socket_, SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

void Connection::stop_sending() {
  if (socket_ >= 0) ::shutdown(socket_, SHUT_WR);
}

Task<> Connection::finish_sending() {
  auto* const duplex = dynamic_cast<Duplex*>(stream_.get());
  if (duplex != nullptr && !std::exchange(torn_, true)) {
    torn_ = !co_await first_of(duplex->finish(), fail_on_stall<void>("send", write_stall_time_));
  }
  stop_sending();
}

Task<> Connection::finish_and_discard_input() {
  co_await finish_sending();
  co_await discard_input();
}

Task<> Connection::linger(Duration limit) {
  if (reset_on_close_ || torn_) co_return;
  co_await race(finish_and_discard_input(), clock_.sleep(limit));
}

Result<std::string> format_headers(const Headers& headers) {
  TRY(check_headers(headers));
  std::string text;
  for (const auto& [name, value] : headers) {
    const bool frames = equal_ignoring_case(name, "Content-Length") ||
                        equal_ignoring_case(name, "Connection") ||
                        equal_ignoring_case(name, "Transfer-Encoding");
    if (!frames) text.append(name).append(": ").append(value).append("\r\n");
  }
  return text;
}

std::string format_framing(std::optional<uint64_t> length) {
  return length ? fmt::format("Content-Length: {}\r\n", *length) : "Transfer-Encoding: chunked\r\n";
}

}  // namespace airlock::http
