#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "model/egress/address.h"

namespace airlock::http {
namespace {

using Session = std::unique_ptr<SSL, decltype(&SSL_free)>;

// As ALPN writes them.
constexpr std::string_view kOffered = "\x08http/1.1";
constexpr std::string_view kAccepted = "\x08http/1.1\x08http/1.0";

constexpr size_t kHandshakePiece = 4 * kKiB;
constexpr size_t kMostUnsentAnswers = 4 * kKiB;

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin()));
}

// Empties OpenSSL's queue of errors, which would otherwise be blamed on the next call.
Failure tls_failure(Code code, std::string_view doing) {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return fail(code, "{}: {}", doing, reason != nullptr ? reason : "OpenSSL failed");
}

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
    if (SSL_write_ex(session_.get(), raw(data), data.size(), &count) != 1) {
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

Task<Result<std::unique_ptr<TlsStream>>> shake_hands(Session session, std::unique_ptr<Stream> below) {
  auto stream = std::make_unique<OpenSslStream>(std::move(session), std::move(below));
  CO_TRY(co_await stream->shake_hands());
  co_return std::move(stream);
}

// No session is resumed: a ticket's key would live as long as the server, and could open old traffic.
Result<std::shared_ptr<SSL_CTX>> make_settings(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> settings{SSL_CTX_new(method), &SSL_CTX_free};
  if (!settings || SSL_CTX_set_min_proto_version(settings.get(), TLS1_2_VERSION) != 1 ||
      SSL_CTX_set_cipher_list(settings.get(), "ECDHE+AESGCM:ECDHE+CHACHA20") != 1) {
    return tls_failure(Code::kInternal, "set up TLS");
  }
  SSL_CTX_set_security_level(settings.get(), 2);
  SSL_CTX_set_options(settings.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(settings.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(settings.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(settings.get(), 0);
  return settings;
}

Result<Session> make_session(SSL_CTX* settings) {
  Session session{SSL_new(settings), &SSL_free};
  if (!session) return tls_failure(Code::kInternal, "set up TLS");
  return session;
}

// A client that offers only other protocols is refused. One that offers none is not asked.
int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                    unsigned offered_size, void*) {
  unsigned char* found = nullptr;
  const int outcome =
      SSL_select_next_proto(&found, size, raw(kAccepted), kAccepted.size(), offered, offered_size);
  *chosen = found;
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

Result<> present(SSL* session, const TlsServer::Source& source) {
  const char* const name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  TRY(const Identity identity, source(name != nullptr ? name : ""));
  bool done = SSL_use_certificate(session, identity.chain.front().get()) == 1 &&
              SSL_use_PrivateKey(session, identity.key.get()) == 1 && SSL_clear_chain_certs(session) == 1;
  for (const Certificate& issuer : std::span{identity.chain}.subspan(1)) {
    done = done && SSL_add1_chain_cert(session, issuer.get()) == 1;
  }
  if (!done) return tls_failure(Code::kInvalid, "the certificate cannot be used");
  return {};
}

Result<std::shared_ptr<SSL_CTX>> make_client_settings(const std::vector<Certificate>& roots) {
  TRY(auto settings, make_settings(TLS_client_method()));
  SSL_CTX_set_verify(settings.get(), SSL_VERIFY_PEER, nullptr);
  // What is trusted need not be a root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(settings.get()), X509_V_FLAG_PARTIAL_CHAIN);
  bool done = SSL_CTX_set_alpn_protos(settings.get(), raw(kOffered), kOffered.size()) == 0;
  for (const Certificate& root : roots) {
    done = done && X509_STORE_add_cert(SSL_CTX_get_cert_store(settings.get()), root.get()) == 1;
  }
  if (!done) return tls_failure(Code::kInternal, "set up TLS");
  return settings;
}

// One certificate serves for both ends, whatever use it names.
Result<std::shared_ptr<SSL_CTX>> make_mutual_settings(const SSL_METHOD* method, const Identity& identity,
                                                      const Certificate& root) {
  TRY(auto settings, make_settings(method));
  SSL_CTX* const raw_settings = settings.get();
  SSL_CTX_set_verify(raw_settings, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_mode(raw_settings, SSL_MODE_NO_AUTO_CHAIN);  // The peer has the root.
  const bool done = SSL_CTX_set_min_proto_version(raw_settings, TLS1_3_VERSION) == 1 &&
                    SSL_CTX_set_purpose(raw_settings, X509_PURPOSE_ANY) == 1 &&
                    X509_STORE_add_cert(SSL_CTX_get_cert_store(raw_settings), root.get()) == 1 &&
                    SSL_CTX_use_certificate(raw_settings, identity.chain.front().get()) == 1 &&
                    SSL_CTX_use_PrivateKey(raw_settings, identity.key.get()) == 1;
  if (!done) return tls_failure(Code::kInternal, "set up TLS");
  return settings;
}

}  // namespace

Result<TlsServer> TlsServer::make(Source source) {
  TlsServer server;
  server.source_ = std::make_shared<Source>(std::move(source));
  TRY(server.settings_, make_settings(TLS_server_method()));
  SSL_CTX_set_alpn_select_cb(server.settings_.get(), choose_protocol, nullptr);
  const auto on_hello = [](SSL* session, void* from) {
    return present(session, *static_cast<const Source*>(from)) ? 1 : 0;
  };
  SSL_CTX_set_cert_cb(server.settings_.get(), on_hello, server.source_.get());
  TRY(const Session trial, make_session(server.settings_.get()));
  TRY(present(trial.get(), *server.source_));
  return server;
}

Result<TlsServer> TlsServer::mutual(const Identity& identity, const Certificate& root) {
  TlsServer server;
  TRY(server.settings_, make_mutual_settings(TLS_server_method(), identity, root));
  return server;
}

Task<Result<std::unique_ptr<TlsStream>>> TlsServer::accept(std::unique_ptr<Stream> stream) const {
  CO_TRY(Session session, make_session(settings_.get()));
  SSL_set_accept_state(session.get());
  co_return co_await shake_hands(std::move(session), std::move(stream));
}

Result<TlsClient> TlsClient::trusting(const std::vector<Certificate>& more_roots) {
  TlsClient client;
  TRY(client.settings_, make_client_settings(more_roots));
  SSL_CTX_set_default_verify_paths(client.settings_.get());
  return client;
}

Result<TlsClient> TlsClient::pinned_to(const Certificate& pinned) {
  TlsClient client;
  TRY(client.settings_, make_client_settings({pinned}));
  client.checks_name_ = false;
  return client;
}

Result<TlsClient> TlsClient::mutual(const Identity& identity, const Certificate& root) {
  TlsClient client;
  TRY(client.settings_, make_mutual_settings(TLS_client_method(), identity, root));
  client.checks_name_ = false;
  return client;
}

Result<TlsClient> TlsClient::unchecked() {
  TlsClient client;
  TRY(client.settings_, make_client_settings({}));
  SSL_CTX_set_verify(client.settings_.get(), SSL_VERIFY_NONE, nullptr);
  SSL_CTX_set_options(client.settings_.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  client.checks_name_ = false;
  return client;
}

Task<Result<std::unique_ptr<TlsStream>>> TlsClient::connect(std::unique_ptr<Stream> stream,
                                                            std::string host) const {
  CO_TRY(Session session, make_session(settings_.get()));
  if (host.ends_with('.')) host.pop_back();
  const bool is_name = !egress::Address::parse(host);
  if ((is_name && SSL_set_tlsext_host_name(session.get(), host.c_str()) != 1) ||
      (checks_name_ && SSL_set1_host(session.get(), host.c_str()) != 1)) {
    co_return tls_failure(Code::kInvalid, "set up TLS");
  }
  SSL_set_hostflags(session.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_set_connect_state(session.get());
  co_return co_await shake_hands(std::move(session), std::move(stream));
}

}  // namespace airlock::http
