#include "gateway/channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace airlock::gateway {
namespace asio = boost::asio;
namespace {

constexpr auto kAsValues = asio::as_tuple(asio::use_awaitable);
constexpr size_t kRecordSize = 16 * kKiB;

// Reading can make TLS write too, so a peer that never reads could otherwise pile up alerts.
constexpr size_t kMostUnsent = kMiB;

}  // namespace

void SslFree::operator()(SSL* ssl) const { SSL_free(ssl); }

struct Channel::Socket : asio::generic::stream_protocol::socket {
  using basic_stream_socket::basic_stream_socket;
};

Channel::Channel(const Executor& executor, Fd socket) {
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  socket_ = std::make_unique<Socket>(executor, asio::generic::stream_protocol{AF_UNSPEC, 0}, socket.get());
  socket.release();
}

Channel::~Channel() {
  if (!finished_) cut();
}

void Channel::cut() {
  boost::system::error_code ignored;
  // The jail does not allow SO_LINGER, which is the other way to reset one.
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  if (socket_->is_open()) std::ignore = ::connect(socket_->native_handle(), &nowhere, sizeof nowhere);
  socket_->close(ignored);
  error_ = ECONNABORTED;
  input_.clear();
}

// OpenSSL reads from one buffer and writes to another, so that each system call moves many records.
const BIO_METHOD* Channel::transport() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "channel");
    BIO_meth_set_read(made, [](BIO* bio, char* out, int most) {
      Buffer& from = static_cast<Channel*>(BIO_get_data(bio))->encrypted_input_;
      BIO_clear_retry_flags(bio);
      const size_t count = from.data().copy(out, static_cast<size_t>(most));
      from.consume(count);
      if (count == 0) BIO_set_retry_read(bio);
      return count == 0 ? -1 : static_cast<int>(count);
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* data, int count) {
      std::string& to = static_cast<Channel*>(BIO_get_data(bio))->unsent_;
      BIO_clear_retry_flags(bio);
      if (to.size() > kMostUnsent) return -1;
      to.append(data, static_cast<size_t>(count));
      return count;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int call, long, void*) { return call == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

// The same for TLS inside TLS, whose records go through the outer session.
const BIO_METHOD* Channel::tunnel() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tunnel");
    BIO_meth_set_read(made, [](BIO* bio, char* out, int most) {
      Channel& channel = *static_cast<Channel*>(BIO_get_data(bio));
      BIO_clear_retry_flags(bio);
      const int count = SSL_read(channel.outer_.get(), out, most);
      if (count > 0) return count;
      const int why = SSL_get_error(channel.outer_.get(), count);
      if (why == SSL_ERROR_ZERO_RETURN) channel.ended_ = channel.truncated_ = true;
      if (why == SSL_ERROR_ZERO_RETURN || why == SSL_ERROR_WANT_READ) BIO_set_retry_read(bio);
      return -1;
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* data, int count) {
      return SSL_write(static_cast<Channel*>(BIO_get_data(bio))->outer_.get(), data, count);
    });
    BIO_meth_set_ctrl(made, [](BIO*, int call, long, void*) { return call == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

bool Channel::has_undecrypted() const {
  return !encrypted_input_.data().empty() || SSL_pending(ssl_.get()) > 0 ||
         (outer_ && SSL_pending(outer_.get()) > 0);
}

Failure Channel::tls_failure() const {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  if (const long verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
    return fail(Code::kForbidden, "its certificate is not trusted: {}",
                X509_verify_cert_error_string(verdict));
  }
  return fail(Code::kUnavailable, "TLS: {}", reason != nullptr ? reason : "the connection broke");
}

// Whether it added to the input. What came before a fault is given first.
Result<bool> Channel::decrypt() {
  if (tls_fault_) return *tls_fault_;
  if (ended_ || !has_undecrypted()) return false;
  const std::span<char> space = input_.space();
  if (space.empty()) return fail(Code::kTooLarge, "a message is too long");
  size_t total = 0;
  while (total < space.size() && has_undecrypted()) {
    size_t count = 0;
    if (SSL_read_ex(ssl_.get(), space.data() + total, space.size() - total, &count) != 1) {
      const int why = SSL_get_error(ssl_.get(), 0);
      if (why == SSL_ERROR_ZERO_RETURN) ended_ = true;
      if (why != SSL_ERROR_WANT_READ && !ended_) tls_fault_ = tls_failure();
      break;
    }
    total += count;
  }
  input_.filled(total);
  if (total == 0 && tls_fault_) return *tls_fault_;
  return total > 0;
}

Task<Result<bool>> Channel::fill() {
  while (socket_->is_open()) {
    if (ssl_) {
      CO_TRY(const bool added, decrypt());
      if (added) co_return true;
    }
    if (ended_) co_return false;
    Buffer& into = ssl_ ? encrypted_input_ : input_;
    const std::span<char> space = into.space();
    if (space.empty()) co_return fail(Code::kTooLarge, "a message is too long");
    const auto [error, count] =
        co_await socket_->async_read_some(asio::buffer(space.data(), space.size()), kAsValues);
    if (!socket_->is_open()) break;
    into.filled(count);
    bytes_received_ += count;
    if (error == asio::error::eof) {
      if (error_ == ECONNRESET) co_return system_failure(error_, "read");  // The kernel tells only once.
      ended_ = true;
      truncated_ = ssl_ != nullptr;
    } else if (error) {
      co_await unwind_if_cancelled();
      co_return system_failure(error.value(), "read");
    } else if (!ssl_) {
      co_return true;
    }
  }
  co_return system_failure(ECONNABORTED, "read");
}

Task<std::optional<Result<bool>>> Channel::fill_within(Clock& clock, Duration patience) {
  std::optional<Result<bool>> filled;
  co_await race(store_in(filled, fill()), clock.sleep(patience));
  co_return filled;
}

Task<Result<>> Channel::discard_input() {
  for (bool more = true; more;) {
    input_.clear();
    CO_TRY(more, co_await fill());
  }
  co_return Result<>{};
}

size_t Channel::send_now(std::string_view data) {
  if (error_ != 0) return 0;
  const ssize_t sent =
      ::send(socket_->native_handle(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) error_ = errno;
  return sent < 0 ? 0 : static_cast<size_t>(sent);
}

void Channel::seal(std::string_view data) {
  if (data.empty() || error_ != 0) return;
  if (!ssl_) {
    if (unsent_.empty()) data.remove_prefix(send_now(data));
    unsent_.append(data);
  } else if (size_t count = 0; SSL_write_ex(ssl_.get(), data.data(), data.size(), &count) != 1) {
    ERR_clear_error();
    error_ = EPROTO;
  }
}

void Channel::queue(std::string_view data) {
  if (data.size() < kRecordSize) {
    queued_.append(data);
    return;
  }
  seal(queued_);
  queued_.clear();
  seal(data);
}

Task<Result<>> Channel::flush() {
  seal(queued_);
  queued_.clear();
  while (!unsent_.empty() && error_ == 0) {
    unsent_.erase(0, send_now(unsent_));
    if (unsent_.empty() || error_ != 0) break;
    co_await socket_->async_wait(Socket::wait_write, kAsValues);
    co_await unwind_if_cancelled();
  }
  co_return error_ == 0 ? Result<>{} : system_failure(error_, "write");
}

Task<Result<>> Channel::finish(bool as_truncated) {
  CO_TRY(co_await flush());
  if (ssl_ && !finished_) {
    if (!as_truncated && SSL_shutdown(ssl_.get()) < 0) ERR_clear_error();
    if (outer_ && SSL_shutdown(outer_.get()) < 0) ERR_clear_error();
    CO_TRY(co_await flush());
  }
  ::shutdown(socket_->native_handle(), SHUT_WR);
  finished_ = true;
  co_return Result<>{};
}

Task<Result<>> Channel::start_tls(Ssl ssl) {
  if (ssl_ && !input().empty()) co_return fail(Code::kUnavailable, "TLS: it spoke before the handshake");
  BIO* const bio = BIO_new(ssl_ ? tunnel() : transport());
  if (bio == nullptr) co_return fail(Code::kExhausted, "there is no memory for TLS");
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl.get(), bio, bio);
  outer_ = std::exchange(ssl_, std::move(ssl));
  if (!outer_) std::swap(input_, encrypted_input_);

  while (true) {
    const int status = SSL_do_handshake(ssl_.get());
    if (status != 1 && SSL_get_error(ssl_.get(), status) != SSL_ERROR_WANT_READ) {
      send_now(unsent_);  // The alert.
      co_return tls_failure();
    }
    CO_TRY(co_await flush());
    if (status == 1) co_return Result<>{};
    if (ended_) co_return fail(Code::kUnavailable, "TLS: the connection ended during the handshake");
    const std::span<char> space = encrypted_input_.space();
    const auto [error, count] =
        co_await socket_->async_read_some(asio::buffer(space.data(), space.size()), kAsValues);
    co_await unwind_if_cancelled();
    if (error) co_return fail(Code::kUnavailable, "TLS: the connection ended during the handshake");
    encrypted_input_.filled(count);
  }
}

std::string_view Channel::negotiated_protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  if (ssl_) SSL_get0_alpn_selected(ssl_.get(), &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

}  // namespace airlock::gateway
