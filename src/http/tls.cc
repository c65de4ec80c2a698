// Whom each end trusts, and what it offers. tls_stream.cc moves the bytes.
#include "http/tls.h"

#include <openssl/x509v3.h>

#include "http/tls_stream.h"
#include "model/egress/address.h"

namespace airlock::http {
namespace {

// As ALPN writes them.
constexpr std::string_view kOffered = "\x08http/1.1";
constexpr std::string_view kAccepted = "\x08http/1.1\x08http/1.0";

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin()));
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
