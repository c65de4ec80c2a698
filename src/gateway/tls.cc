#include "gateway/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/defer.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMostIssued = 128;
constexpr size_t kMostSought = 256;
constexpr Duration kBackdating = 24h;  // A guest may set its own clock.
constexpr Duration kValidity = 72h;

Failure set_up_failure() {
  ERR_clear_error();
  return fail(Code::kInternal, "TLS could not be set up");
}

// No session is ever resumed, so each is verified in full, and is for one name.
std::shared_ptr<SSL_CTX> make_settings(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> settings{SSL_CTX_new(method), &SSL_CTX_free};
  if (!settings || SSL_CTX_set_min_proto_version(settings.get(), TLS1_2_VERSION) != 1) return nullptr;
  SSL_CTX_set_security_level(settings.get(), 2);
  SSL_CTX_set_options(settings.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(settings.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(settings.get(), 0);
  return settings;
}

std::shared_ptr<SSL_CTX> make_client_settings() {
  auto settings = make_settings(TLS_client_method());
  if (!settings) return nullptr;
  SSL_CTX_set_verify(settings.get(), SSL_VERIFY_PEER, nullptr);
  // One may trust an intermediate without its root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(settings.get()), X509_V_FLAG_PARTIAL_CHAIN);
  return settings;
}

// Its handshake fails unless the peer proves to be `host`.
Result<Ssl> make_client(SSL_CTX* settings, const egress::Host& host) {
  Ssl ssl{SSL_new(settings)};
  if (!ssl) return set_up_failure();
  if (const auto* const name = std::get_if<egress::Hostname>(&host)) {
    const char* const text = name->text().c_str();
    if (SSL_set_tlsext_host_name(ssl.get(), text) != 1 || SSL_set1_host(ssl.get(), text) != 1)
      return set_up_failure();
  } else if (const std::string address = std::get<egress::Address>(host).text();
             X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl.get()), address.c_str()) != 1) {
    return set_up_failure();
  }
  SSL_set_hostflags(ssl.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_set_connect_state(ssl.get());
  return ssl;
}

// The connection's data is a list of one protocol.
int choose_protocol(SSL* ssl, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                    unsigned offered_size, void*) {
  const auto* const ours = static_cast<const unsigned char*>(SSL_get_app_data(ssl));
  unsigned char* found = nullptr;
  if (SSL_select_next_proto(&found, size, ours, ours[0] + 1U, offered, offered_size) !=
      OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_NOACK;
  }
  *chosen = found;
  return SSL_TLSEXT_ERR_OK;
}

std::string issuer_of(const X509* certificate) {
  const unsigned char* der = nullptr;
  size_t size = 0;
  if (X509_NAME_get0_der(X509_get_issuer_name(certificate), &der, &size) != 1) return {};
  return {reinterpret_cast<const char*>(der), size};
}

// Parsing all of a system's roots would take more memory than the rest of the gateway. So only those are
// parsed in whose bytes one of `names` occurs.
void add_roots(X509_STORE* store, std::string_view pem, const std::set<std::string>& names) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source{
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), &BIO_free};
  unsigned char* der = nullptr;
  long size = 0;
  while (source &&
         PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, source.get(), nullptr, nullptr) == 1) {
    const Defer release{[&] { OPENSSL_free(der); }};
    const std::string_view bytes{reinterpret_cast<const char*>(der), static_cast<size_t>(size)};
    if (std::ranges::none_of(names, [&](const std::string& name) { return bytes.contains(name); })) continue;
    if (const auto root = Certificate::from_der(bytes)) X509_STORE_add_cert(store, root->get());
  }
  ERR_clear_error();
}

}  // namespace

void Tls::set_issuer(std::string certificate, std::string key) {
  if (certificate != issuer_certificate_) issuer_.reset();
  issuer_certificate_ = std::move(certificate);
  issuer_key_ = std::move(key);
}

void Tls::set_roots(Fd pem_file) {
  roots_ = std::move(pem_file);
  sought_.clear();
  to_origin_.reset();
}

Result<Certificate> Tls::certificate_for(const egress::Hostname& name) {
  if (!issuer_) {
    TRY(Certificate certificate, Certificate::from_der(issuer_certificate_));
    TRY(PrivateKey key, PrivateKey::from_bytes(issuer_key_));
    issuer_.emplace(std::move(certificate), std::move(key), PrivateKey::random());
  }
  auto& issued = issuer_->issued;
  if (const auto found = issued.find(name); found != issued.end()) return found->second;
  const Certificate::Subject subject{
      .name = name.text(), .not_before = clock_.now() - kBackdating, .not_after = clock_.now() + kValidity};
  TRY(Certificate made,
      Certificate::issue(subject, issuer_->servers_key, issuer_->certificate, issuer_->key));
  if (issued.size() >= kMostIssued) issued.clear();
  issued.emplace(name, made);
  return made;
}

Result<Ssl> Tls::for_guest(const egress::Hostname& name, std::string_view offer) {
  if (!to_guest_) {
    to_guest_ = make_settings(TLS_server_method());
    if (!to_guest_) return set_up_failure();
    SSL_CTX_set_alpn_select_cb(to_guest_.get(), choose_protocol, nullptr);
    // These bytes never leave the machine, so the cheapest cipher comes first.
    SSL_CTX_set_options(to_guest_.get(), SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_ciphersuites(to_guest_.get(),
                             "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  }
  TRY(const Certificate certificate, certificate_for(name));
  Ssl ssl{SSL_new(to_guest_.get())};
  if (!ssl || SSL_use_certificate(ssl.get(), certificate.get()) != 1 ||
      SSL_use_PrivateKey(ssl.get(), issuer_->servers_key.get()) != 1 ||
      SSL_add1_chain_cert(ssl.get(), issuer_->certificate.get()) != 1) {
    return set_up_failure();
  }
  SSL_set_app_data(ssl.get(), const_cast<char*>((offer == kOfferHttp2 ? kOfferHttp2 : kOfferHttp1).data()));
  SSL_set_accept_state(ssl.get());
  return ssl;
}

Result<SSL_CTX*> Tls::trusting_the_hosts_roots() {
  if (!to_origin_) {
    to_origin_ = make_client_settings();
    if (!to_origin_) return set_up_failure();
    SSL_CTX_set_cert_verify_callback(to_origin_.get(), verify, this);
  }
  return to_origin_.get();
}

Result<Ssl> Tls::for_origin(const egress::Host& host, std::string_view offer) {
  TRY(SSL_CTX* const settings, trusting_the_hosts_roots());
  TRY(Ssl ssl, make_client(settings, host));
  if (SSL_set_alpn_protos(ssl.get(), reinterpret_cast<const unsigned char*>(offer.data()),
                          static_cast<unsigned>(offer.size())) != 0) {
    return set_up_failure();
  }
  return ssl;
}

Result<Ssl> Tls::for_proxy(const egress::Socks& socks) {
  const egress::Host host = socks.tls->server_name.value_or(socks.host);
  if (socks.tls->roots.empty()) {
    TRY(SSL_CTX* const settings, trusting_the_hosts_roots());
    return make_client(settings, host);
  }
  // Settings of their own, so that no origin is ever verified against a tenant's roots.
  if (!to_proxy_ || proxy_roots_ != socks.tls->roots) {
    to_proxy_ = make_client_settings();
    if (!to_proxy_) return set_up_failure();
    proxy_roots_ = socks.tls->roots;
    const std::string in_every_root;
    add_roots(SSL_CTX_get_cert_store(to_proxy_.get()), proxy_roots_, {in_every_root});
  }
  return make_client(to_proxy_.get(), host);
}

int Tls::verify(X509_STORE_CTX* chain, void* self) {
  static_cast<Tls*>(self)->load_roots_of(chain);
  return X509_verify_cert(chain) == 1 ? 1 : 0;
}

void Tls::load_roots_of(X509_STORE_CTX* chain) {
  X509_STORE* const store = X509_STORE_CTX_get0_store(chain);
  const bool is_current = to_origin_ && SSL_CTX_get_cert_store(to_origin_.get()) == store;
  std::set<std::string> names;
  const STACK_OF(X509)* const presented = X509_STORE_CTX_get0_untrusted(chain);
  for (int i = 0; i < sk_X509_num(presented); ++i) {
    std::string name = issuer_of(sk_X509_value(presented, i));
    if (name.size() <= kKiB && !(is_current && sought_.contains(name))) names.insert(std::move(name));
  }
  struct stat file{};
  if (names.empty() || ::fstat(roots_.get(), &file) < 0) return;
  const auto size = static_cast<size_t>(file.st_size);
  void* const pem = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, roots_.get(), 0);
  if (pem == MAP_FAILED) return;
  const Defer unmap{[&] { ::munmap(pem, size); }};
  add_roots(store, {static_cast<const char*>(pem), size}, names);
  if (sought_.size() >= kMostSought) sought_.clear();
  if (is_current) sought_.merge(names);
}

}  // namespace airlock::gateway
