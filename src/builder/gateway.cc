// A client of the guest's gateway, which looks names up, verifies origins and says why it fails. So this
// needs no DNS and one root, and asks in HTTP/1.0, whose replies have no framing. Under emulation, starting
// curl would take longer than most requests.
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <bit>
#include <cstring>
#include <memory>

#include "base/units.h"
#include "builder/web.h"
#include "model/egress/stand_in.h"
#include "model/links.h"

namespace airlock::builder {
namespace {

constexpr const char* kEgressRoot = "/usr/local/share/ca-certificates/airlock-egress.crt";
constexpr timeval kSilenceLimit{.tv_sec = 120};
constexpr size_t kPieceBytes = 256 * kKiB;

using Bio = std::unique_ptr<BIO, decltype(&BIO_free_all)>;

Failure broken(std::string_view doing) {
  const char* const reason = ERR_reason_error_string(ERR_get_error());
  const std::string words = errno == EAGAIN     ? fmt::format("it was silent for {} s", kSilenceLimit.tv_sec)
                            : reason != nullptr ? reason
                                                : std::strerror(errno);
  ERR_clear_error();
  return fail(Code::kUnavailable, "{}: {}", doing, words);
}

Result<Bio> dial(uint16_t port) {
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in to{.sin_family = AF_INET,
                       .sin_port = htons(port),
                       .sin_addr = std::bit_cast<in_addr>(kWorkloadLink.host_address)};
  if (!socket ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &kSilenceLimit, sizeof kSilenceLimit) < 0 ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kSilenceLimit, sizeof kSilenceLimit) < 0 ||
      ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) < 0) {
    return broken("dial the gateway");
  }
  return Bio{BIO_new_socket(socket.release(), BIO_CLOSE), &BIO_free_all};
}

class Client {
 public:
  Result<Reply> get(WebUrl url, const std::vector<std::string>& headers) {
    const egress::Hostname name = egress::name_for_gateway(url.host);
    url.host = name;
    TRY(Bio connection, dial(url.port));
    if (url.is_secure) {
      TRY(connection, secure(std::move(connection), name));
    }
    std::string request =
        fmt::format("GET {} HTTP/1.0\r\nHost: {}\r\nUser-Agent: airlock\r\n", url.target, url.authority());
    for (const std::string& header : headers) request += header + "\r\n";
    request += "\r\n";
    if (BIO_write(connection.get(), request.data(), static_cast<int>(request.size())) !=
        std::ssize(request)) {
      return broken("send a request");
    }
    return read_reply(
        [connection = std::shared_ptr<BIO>{std::move(connection)},
         buffer = std::make_shared_for_overwrite<char[]>(kPieceBytes)]() -> Result<std::string_view> {
          errno = 0;
          const int count = BIO_read(connection.get(), buffer.get(), kPieceBytes);
          if (count < 0 || (count == 0 && ERR_peek_error() != 0)) return broken("the download broke off");
          return std::string_view(buffer.get(), count);
        });
  }

 private:
  Result<Bio> secure(Bio plain, const egress::Hostname& name) {
    if (!settings_) {
      settings_.reset(SSL_CTX_new(TLS_client_method()));
      if (!settings_ || SSL_CTX_load_verify_file(settings_.get(), kEgressRoot) != 1)
        return broken("set up TLS");
      SSL_CTX_set_verify(settings_.get(), SSL_VERIFY_PEER, nullptr);
      SSL_CTX_set_read_ahead(settings_.get(), 1);
      SSL_CTX_set_default_read_buffer_len(settings_.get(), kPieceBytes);
    }
    Bio secured{BIO_new_ssl(settings_.get(), /*client=*/1), &BIO_free_all};
    SSL* session = nullptr;
    if (!secured || BIO_get_ssl(secured.get(), &session) != 1) return broken("set up TLS");
    BIO_push(secured.get(), plain.release());
    if (SSL_set_tlsext_host_name(session, name.text().c_str()) != 1 ||
        SSL_set1_host(session, name.text().c_str()) != 1 || BIO_do_handshake(secured.get()) != 1) {
      return broken("shake hands with the gateway");
    }
    return secured;
  }

  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> settings_{nullptr, &SSL_CTX_free};
};

}  // namespace

Transport through_gateway() { return std::bind_front(&Client::get, std::make_shared<Client>()); }

}  // namespace airlock::builder
