#include "http/tls_stream.h"

#include <openssl/err.h>

namespace airlock::http {
namespace {

constexpr size_t kHandshakePiece = 4 * kKiB;
constexpr size_t kMostUnsentAnswers = 4 * kKiB;

// What OpenSSL reads and writes. Its own buffers in memory would keep the size of their largest burst.
struct Ciphertext {
  std::string incoming;
  size_t taken = 0;
  std::string outgoing;
};

int take_incoming(BIO* bio, char* into, size_t size, size_t* count) {
  Ciphertext& text = *static_cast<Ciphertext*>(BIO_get_data(bio));
  *count = text.incoming.copy(into, size, text.taken);
  text.taken += *count;
  BIO_clear_retry_flags(bio);
  if (*count > 0) return 1;
  std::string{}.swap(text.incoming);
  text.taken = 0;
  BIO_set_retry_read(bio);
  return 0;
}

int add_outgoing(BIO* bio, const char* bytes, size_t size, size_t* count) {
  static_cast<Ciphertext*>(BIO_get_data(bio))->outgoing.append(bytes, size);
  *count = size;
  return 1;
}

BIO* make_bio(Ciphertext& text) {
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* const method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
    if (method == nullptr) throw std::bad_alloc{};
    BIO_meth_set_read_ex(method, take_incoming);
    BIO_meth_set_write_ex(method, add_outgoing);
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) { return long{command == BIO_CTRL_FLUSH}; });
    return method;
  }();
  BIO* const bio = BIO_new(kMethod);
  if (bio == nullptr) throw std::bad_alloc{};
  BIO_set_data(bio, &text);
  BIO_set_init(bio, 1);
  return bio;
}

class OpenSslStream final : public TlsStream {
 public:
  OpenSslStream(Session session, std::unique_ptr<Stream> below)
      : session_{std::move(session)}, below_{std::move(below)} {
    BIO* const bio = make_bio(text_);
    SSL_set_bio(session_.get(), bio, bio);
  }

  Task<Result<>> shake_hands() {
    for (std::string scratch(kHandshakePiece, '\0');;) {
      ERR_clear_error();
      const int status = SSL_get_error(session_.get(), SSL_do_handshake(session_.get()));
      if (status == SSL_ERROR_NONE) co_return co_await send();
      if (status != SSL_ERROR_WANT_READ) {
        const Failure failure = handshake_failure();
        std::ignore = co_await send();  // The alert that tells the peer why.
        co_return failure;
      }
      CO_TRY(co_await send());
      CO_TRY(co_await receive(scratch));
    }
  }

  // Only the wait for more can be cancelled, so a cancelled read loses nothing.
  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    for (;;) {
      size_t total = 0;
      ERR_clear_error();
      for (size_t count = 0; total < buffer.size(); total += count) {
        if (SSL_read_ex(session_.get(), &buffer[total], buffer.size() - total, &count) != 1) break;
      }
      if (total == buffer.size()) co_return total;
      const int status = SSL_get_error(session_.get(), 0);
      if (status != SSL_ERROR_WANT_READ && status != SSL_ERROR_ZERO_RETURN) {
        co_return tls_failure(Code::kUnavailable, "read TLS");
      }
      // OpenSSL's own answers, such as a refusal to renegotiate, go out with the next write.
      if (text_.outgoing.size() > kMostUnsentAnswers) {
        co_return fail(Code::kUnavailable, "read TLS: the peer asks too much of the protocol");
      }
      if (total > 0 || status == SSL_ERROR_ZERO_RETURN) co_return total;
      const Result<> received = co_await receive(buffer);
      if (ended_ && (SSL_get_options(session_.get()) & SSL_OP_IGNORE_UNEXPECTED_EOF) != 0) co_return 0;
      CO_TRY(received);
    }
  }

  Task<Result<>> write(std::string_view data) override {
    if (data.empty()) co_return Result<>{};
    text_.outgoing.reserve(data.size() + data.size() / 256 + 64);  // With the records' own bytes.
    ERR_clear_error();
    size_t count = 0;
    if (SSL_write_ex(session_.get(), data.data(), data.size(), &count) != 1) {
      co_return tls_failure(Code::kUnavailable, "write TLS");
    }
    co_return co_await send();
  }

  Task<Result<>> finish() override {
    if ((SSL_get_shutdown(session_.get()) & SSL_SENT_SHUTDOWN) != 0) co_return Result<>{};
    ERR_clear_error();
    if (SSL_shutdown(session_.get()) < 0) co_return tls_failure(Code::kUnavailable, "end TLS");
    co_return co_await send();
  }

 private:
  Task<Result<>> send() {
    const std::string bytes = std::exchange(text_.outgoing, {});
    if (bytes.empty()) co_return Result<>{};
    co_return co_await below_->write(bytes);
  }

  Task<Result<>> receive(std::span<char> scratch) {
    CO_TRY(const size_t count, co_await below_->read_some(scratch));
    ended_ = count == 0;
    if (ended_) co_return fail(Code::kUnavailable, "the connection was cut short");
    text_.incoming.append(scratch.data(), count);
    co_return Result<>{};
  }

  Failure handshake_failure() const {
    const bool is_other_protocol = ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
    Failure failure = tls_failure(Code::kUnavailable, "the TLS handshake failed");
    if (is_other_protocol) return fail(Code::kUnavailable, "it does not speak TLS");
    const long verdict = SSL_get_verify_result(session_.get());
    if (verdict == X509_V_OK) return failure;
    return fail(Code::kUnauthenticated, "its certificate is not trusted: {}",
                X509_verify_cert_error_string(verdict));
  }

  Ciphertext text_;
  Session session_;
  std::unique_ptr<Stream> below_;
  bool ended_ = false;
};

}  // namespace

Task<Result<std::unique_ptr<TlsStream>>> shake_hands(Session session, std::unique_ptr<Stream> below) {
  auto stream = std::make_unique<OpenSslStream>(std::move(session), std::move(below));
  CO_TRY(co_await stream->shake_hands());
  co_return std::move(stream);
}

Failure tls_failure(Code code, std::string_view doing) {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return fail(code, "{}: {}", doing, reason != nullptr ? reason : "OpenSSL failed");
}

}  // namespace airlock::http
