// The test's server, behind a proxy that speaks TLS as a pooler or a managed service may.
#include <arpa/inet.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/un.h>

#include <csignal>
#include <thread>

#include "base/certificate.h"
#include "store/postgres/test_rig.h"

namespace airlock::store {
namespace {

// PostgreSQL itself puts at most 8 KiB in a record. This fills each to 16 KiB, for one connection.
class TlsProxy {
 public:
  TlsProxy(const Certificate& certificate, const PrivateKey& key, const Path& server_socket) {
    std::signal(SIGPIPE, SIG_IGN);
    SSL_CTX_use_certificate(settings_.get(), certificate.get());
    SSL_CTX_use_PrivateKey(settings_.get(), key.get());
    sockaddr_un theirs{.sun_family = AF_UNIX};
    server_socket.native().copy(theirs.sun_path, sizeof theirs.sun_path - 1);
    sockaddr_in ours{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof ours;
    auto* const generic = reinterpret_cast<sockaddr*>(&ours);
    if (::connect(server_.get(), reinterpret_cast<sockaddr*>(&theirs), sizeof theirs) < 0 ||
        ::bind(listener_.get(), generic, size) < 0 || ::listen(listener_.get(), 1) < 0 ||
        ::getsockname(listener_.get(), generic, &size) < 0) {
      throw std::runtime_error{"cannot set up the proxy"};
    }
    port = ntohs(ours.sin_port);
    thread_ = std::jthread{[this] { serve(); }};
  }
  TlsProxy(const TlsProxy&) = delete;
  TlsProxy& operator=(const TlsProxy&) = delete;
  ~TlsProxy() { ::shutdown(listener_.get(), SHUT_RDWR); }

  int port = 0;

 private:
  void serve() const {
    const Fd client{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    std::string piece(64 * kKiB, '\0');
    constexpr ssize_t kRequestForTlsBytes = 8;
    if (::read(client.get(), piece.data(), kRequestForTlsBytes) != kRequestForTlsBytes) return;
    const std::unique_ptr<SSL, decltype(&SSL_free)> tls{SSL_new(settings_.get()), SSL_free};
    SSL_set_fd(tls.get(), client.get());
    if (::write(client.get(), "S", 1) != 1 || SSL_accept(tls.get()) != 1) return;

    std::array<pollfd, 2> ends{{{client.get(), POLLIN, 0}, {server_.get(), POLLIN, 0}}};
    for (std::string reply; ::poll(ends.data(), ends.size(), 60'000) > 0;) {
      if (ends[0].revents != 0) {
        const int count = SSL_read(tls.get(), piece.data(), static_cast<int>(piece.size()));
        if (count <= 0 || ::write(server_.get(), piece.data(), count) != count) return;
        continue;
      }
      const ssize_t count = ::read(server_.get(), piece.data(), piece.size());
      if (count <= 0) return;
      reply.append(piece, 0, count);
      if (!reply.ends_with(std::string_view{"Z\0\0\0\5I", 6})) continue;  // It is ready for another query.
      if (SSL_write(tls.get(), reply.data(), static_cast<int>(reply.size())) <= 0) return;
      reply.clear();
    }
  }

  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> settings_{SSL_CTX_new(TLS_server_method()),
                                                                    SSL_CTX_free};
  const Fd server_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const Fd listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

struct OverTls : NeedsPostgres {
  // To 127.0.0.1, with a certificate for `certified`.
  Result<Database> connect(const std::string& certified) {
    const Time now = std::chrono::system_clock::now();
    const PrivateKey root_key = PrivateKey::random();
    const PrivateKey key = PrivateKey::random();
    TRY(const auto root,
        Certificate::self_sign({Certificate::Role::kRoot, "root", now - 1h, now + 1h}, root_key));
    TRY(const auto certificate,
        Certificate::issue({Certificate::Role::kServer, certified, now - 1h, now + 1h}, key, root, root_key));
    TRY(replace_file(dir / "root.pem", root.pem(), 0600));

    const std::string url = test_server_url();  // As scripts/postgres.sh makes it.
    const size_t start = url.find("host=") + 5;
    proxy.emplace(certificate, key, Path{url.substr(start, url.find('&', start) - start)} / ".s.PGSQL.5432");
    return Database::connect(
        fmt::format("postgres://airlock@db.test:{}/"
                    "airlock?hostaddr=127.0.0.1&gssencmode=disable&sslmode=verify-full&sslrootcert={}",
                    proxy->port, (dir / "root.pem").native()));
  }

  TempDir dir;
  std::optional<TlsProxy> proxy;
};

TEST_F(OverTls, AServerWithAnotherNameIsRefused) {
  EXPECT_THAT(connect("other.test"), FailsWith(Code::kUnavailable, "does not match host name"));
}

// At some widths, a part of a row and the whole last record are more than libpq's buffer holds.
TEST_F(OverTls, AReplyArrivesWholeWhereverItsLastRecordEnds) {
  Database db = must(connect("db.test"));
  for (int64_t width = 3000; width < 8000; width += 100) {
    const auto rows = db.query("SELECT repeat('x', CAST(? AS INTEGER)) FROM generate_series(1, 5)", {width});
    ASSERT_EQ(must(rows).at(4).at(0).text().size(), width);
  }
}

}  // namespace
}  // namespace airlock::store
