#include "link/channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <boost/endian/conversion.hpp>

namespace airlock::link {
namespace {

constexpr size_t kHeaderBytes = 4;
constexpr size_t kPieceBytes = 4 * kKiB;

// None of these can fail on a TCP socket.
void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

// Long enough that no outage which a lease survives breaks a connection.
void keep_alive(int socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
}

void append_framed(std::string& out, std::string_view message) {
  std::array<unsigned char, kHeaderBytes> header{};
  boost::endian::store_big_u32(header.data(), static_cast<uint32_t>(message.size()));
  out.append(header.begin(), header.end()).append(message);
}

}  // namespace

Task<Result<std::unique_ptr<Channel>>> Channel::connect(const Trust& trust, http::Endpoint peer) {
  CO_TRY(Fd socket, co_await http::dial(peer));
  const int raw = socket.get();
  keep_alive(raw);
  auto plain = make_stream(co_await boost::asio::this_coro::executor, std::move(socket));
  CO_TRY(auto tls, co_await trust.client.connect(std::move(plain), peer.host));
  co_return std::make_unique<Channel>(std::move(tls), raw);
}

Task<Result<std::unique_ptr<Channel>>> Channel::accept(const Trust& trust, Fd socket) {
  const int raw = socket.get();
  keep_alive(raw);
  auto plain = make_stream(co_await boost::asio::this_coro::executor, std::move(socket));
  CO_TRY(auto tls, co_await trust.server.accept(std::move(plain)));
  co_return std::make_unique<Channel>(std::move(tls), raw);
}

Task<Result<std::string>> Channel::receive() {
  while (true) {
    const std::string_view held = std::string_view{inbox_}.substr(taken_);
    if (held.size() >= kHeaderBytes) {
      const size_t size = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&held.front()));
      if (size > kLargestMessage)
        co_return fail(Code::kUnavailable, "the peer sent a message of {} bytes", size);
      if (held.size() >= kHeaderBytes + size) {
        taken_ += kHeaderBytes + size;
        co_return std::string{held.substr(kHeaderBytes, size)};
      }
    }
    inbox_.erase(0, std::exchange(taken_, 0));
    if (inbox_.empty() && inbox_.capacity() > 4 * kPieceBytes) inbox_.shrink_to_fit();
    std::string piece(kPieceBytes, '\0');
    CO_TRY(const size_t count, co_await tls_->read_some(piece));
    if (count == 0) co_return fail(Code::kUnavailable, "the peer hung up");
    inbox_.append(piece, 0, count);
  }
}

Task<Result<>> Channel::send(std::string_view message) {
  std::string framed;
  append_framed(framed, message);
  co_return co_await tls_->write(framed);
}

void Channel::post(std::string_view message) {
  append_framed(outbox_, message);
  posted_.notify_all();
}

Task<Result<>> Channel::send_posted() {
  while (true) {
    while (outbox_.empty()) co_await posted_.wait();
    const std::string batch = std::exchange(outbox_, {});
    CO_TRY(co_await tls_->write(batch));
  }
}

// With no lingering, what has not been sent never is.
void Channel::cut() const {
  const linger none{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket_, SOL_SOCKET, SO_LINGER, &none, sizeof none);
  ::shutdown(socket_, SHUT_RDWR);
}

void Channel::bear_stalls_for(Duration limit) const {
  set_option(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit / 1ms));
}

Task<Result<size_t>> Channel::read_some(std::span<char> buffer) {
  const size_t count = inbox_.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  if (count > 0) co_return count;
  co_return co_await tls_->read_some(buffer);
}

}  // namespace airlock::link
