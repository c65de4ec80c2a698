// A small HTTP server on loopback that plays S3, unless a test has it answer otherwise.
#pragma once

#include <arpa/inet.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <list>
#include <mutex>
#include <thread>

#include "base/certificate.h"
#include "base/crypto.h"
#include "base/test_support.h"
#include "base/text.h"
#include "snapshot/bucket.h"
#include "snapshot/s3/request.h"

namespace airlock::snapshot {

struct Asked {
  std::string method;
  std::string path;
  std::map<std::string, std::string> query;    // Still escaped.
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
};

struct Answer {
  static constexpr int kHangUp = 0;
  static constexpr int kSilence = 1;

  static Answer error(int status, std::string_view code) {
    return {status, fmt::format("<Error><Code>{}</Code><Message>secret-echo</Message></Error>", code)};
  }

  int status = 200;
  std::string body{};
  std::string etag{};
};

class TestServer {
 public:
  // Is called on the connection's thread. Giving nothing leaves the request to play_s3().
  using Script = std::function<std::optional<Answer>(Asked& asked)>;

  explicit TestServer(const Certificate* certificate = nullptr, const PrivateKey* key = nullptr) {
    std::signal(SIGPIPE, SIG_IGN);
    if (certificate != nullptr) {
      tls_.reset(SSL_CTX_new(TLS_server_method()));
      SSL_CTX_use_certificate(tls_.get(), certificate->get());
      SSL_CTX_use_PrivateKey(tls_.get(), key->get());
    }
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(listener_.get(), generic, size) < 0 || ::listen(listener_.get(), 64) < 0 ||
        ::getsockname(listener_.get(), generic, &size) < 0) {
      throw std::runtime_error{"cannot listen"};
    }
    url_ = fmt::format("{}://127.0.0.1:{}", tls_ ? "https" : "http", ntohs(address.sin_port));
    accepting_ = std::jthread{[this] { accept_all(); }};
  }

  ~TestServer() { stop(); }

  // Connections are refused from now on.
  void stop() {
    if (!accepting_.joinable()) return;
    ::shutdown(listener_.get(), SHUT_RDWR);
    accepting_.join();
    for (const Connection& connection : connections_) ::shutdown(connection.socket.get(), SHUT_RDWR);
    connections_.clear();
  }

  const std::string& url() const { return url_; }
  int connections() const { return accepted_; }

  BucketOptions options() const {
    return {.url = "s3://pail",
            .endpoint = url_,
            .environment = {{{"AWS_ACCESS_KEY_ID", "access"}, {"AWS_SECRET_ACCESS_KEY", "secret-key"}}}};
  }

  void follow(Script script) {
    const std::scoped_lock lock{mutex_};
    script_ = std::move(script);
  }

  // Those since the last call.
  std::vector<Asked> take_requests() {
    const std::scoped_lock lock{mutex_};
    return std::exchange(requests_, {});
  }

  // Checks no signature, and lists two keys to a page.
  Answer play_s3(Asked asked) {
    const std::scoped_lock lock{mutex_};
    if (asked.query.contains("list-type")) return list(asked);
    const auto object = objects_.find(asked.path);
    if (asked.method == "PUT") {
      if (object != objects_.end() && asked.headers["if-none-match"] == "*") {
        return Answer::error(412, "PreconditionFailed");
      }
      objects_[asked.path] = asked.body;
      return {};
    }
    if (object == objects_.end()) return Answer::error(404, "NoSuchKey");
    const std::string etag = fmt::format("\"{:.32}\"", sha256(object->second));
    if (asked.method == "DELETE") {
      if (asked.headers.contains("if-match") && asked.headers["if-match"] != etag) {
        return Answer::error(412, "PreconditionFailed");
      }
      objects_.erase(object);
      return {204};
    }
    if (!asked.headers.contains("range")) return {200, object->second, etag};
    const auto ends = split(std::string_view{asked.headers["range"]}.substr(6), '-');
    const size_t first = parse_number<size_t>(ends.at(0)).value();
    if (first >= object->second.size()) return Answer::error(416, "InvalidRange");
    return {206, object->second.substr(first, parse_number<size_t>(ends.at(1)).value() + 1 - first)};
  }

 private:
  struct Connection {
    Fd socket;
    std::jthread thread;
  };

  Answer list(Asked& asked) const {
    std::string prefix = asked.path + "/" + asked.query["prefix"];
    for (size_t at = 0; (at = prefix.find("%2F")) != std::string::npos;) prefix.replace(at, 3, "/");
    int skipped = parse_number<int>(asked.query["continuation-token"]).value_or(0);
    const int next = skipped + 2;
    int count = 0;
    std::string entries;
    for (const auto& [path, content] : objects_) {
      if (!path.starts_with(prefix) || skipped-- > 0 || ++count > 2) continue;
      const std::string key = path.substr(asked.path.size() + 1);
      entries += fmt::format(
          "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2030-01-01T00:00:00.000Z</LastModified></"
          "Contents>",
          asked.query["encoding-type"] == "url" ? s3::encode_fields({{"", key}}).substr(1) : key,
          content.size());
    }
    return {200, fmt::format("<ListBucketResult>{}<IsTruncated>{}</IsTruncated><NextContinuationToken>{}"
                             "</NextContinuationToken></ListBucketResult>",
                             entries, count > 2, next)};
  }

  void accept_all() {
    while (Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      ++accepted_;
      Connection& connection = connections_.emplace_back(std::move(socket));
      connection.thread = std::jthread{[this, fd = connection.socket.get()] {
        serve(fd);
        ::shutdown(fd, SHUT_RDWR);
      }};
    }
  }

  static Asked parse_head(std::string_view head) {
    const auto lines = split(head, '\n');
    const auto words = split(lines.at(0), ' ');
    const auto target = split(words.at(1), '?');
    Asked asked{.method = std::string{words[0]}, .path = std::string{target[0]}};
    for (const std::string_view pair : target.size() > 1 ? split(target[1], '&') : decltype(target){}) {
      asked.query[std::string{pair.substr(0, pair.find('='))}] = pair.substr(pair.find('=') + 1);
    }
    for (const std::string_view line : std::span{lines}.subspan(1)) {
      std::string name{line.substr(0, line.find(':'))};
      for (char& c : name) c = static_cast<char>(std::tolower(c));
      asked.headers[name] = trim(line.substr(name.size() + 1));
    }
    return asked;
  }

  void serve(int fd) {
    std::unique_ptr<BIO, decltype(&BIO_free_all)> stream{BIO_new_socket(fd, BIO_NOCLOSE), BIO_free_all};
    if (tls_) stream.reset(BIO_push(BIO_new_ssl(tls_.get(), 0), stream.release()));
    std::string input;
    const auto read_more = [&] {
      std::array<char, 64 * kKiB> piece;
      const int count = BIO_read(stream.get(), piece.data(), piece.size());
      input.append(piece.data(), std::max(count, 0));
      return count > 0;
    };
    while (true) {
      while (!input.contains("\r\n\r\n")) {
        if (!read_more()) return;
      }
      const size_t head = input.find("\r\n\r\n");
      Asked asked = parse_head(input.substr(0, head));
      const size_t length = parse_number<size_t>(asked.headers["content-length"]).value_or(0);
      while (input.size() < head + 4 + length) {
        if (!read_more()) return;
      }
      asked.body = input.substr(head + 4, length);
      input.erase(0, head + 4 + length);

      const Answer answer = answer_to(asked);
      if (answer.status == Answer::kHangUp) return;
      if (answer.status == Answer::kSilence) continue;
      const std::string output =
          fmt::format("HTTP/1.1 {} Status\r\nContent-Length: {}\r\nETag: {}\r\n\r\n{}", answer.status,
                      answer.body.size(), answer.etag, asked.method == "HEAD" ? "" : answer.body);
      if (BIO_write(stream.get(), output.data(), static_cast<int>(output.size())) <= 0) return;
    }
  }

  Answer answer_to(Asked& asked) {
    std::unique_lock lock{mutex_};
    requests_.push_back(asked);
    const Script script = script_;
    lock.unlock();
    auto answer = script ? script(asked) : std::nullopt;
    return answer ? *std::move(answer) : play_s3(asked);
  }

  const Fd listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls_{nullptr, SSL_CTX_free};
  std::string url_;
  std::mutex mutex_;
  Script script_;
  std::vector<Asked> requests_;
  std::map<std::string, std::string> objects_;  // By path.
  std::atomic<int> accepted_ = 0;
  std::list<Connection> connections_;
  std::jthread accepting_;
};

}  // namespace airlock::snapshot
