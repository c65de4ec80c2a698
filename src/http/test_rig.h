// A real server on loopback, whose clock the test moves, and a peer that speaks raw bytes to it.
#pragma once

#include <sys/socket.h>

#include <csignal>

#include "base/loop.h"
#include "base/test_support.h"
#include "http/client.h"
#include "http/server.h"

namespace airlock::http {

class Rig {
 public:
  explicit Rig(Service service, Limits limits = {}, std::optional<TlsServer> tls = {}) {
    std::signal(SIGPIPE, SIG_IGN);
    Listener listener = must(listen("127.0.0.1:0"));
    address = listener.address;
    server.emplace(loop.executor(), clock, std::move(listener.socket), std::move(service), limits,
                   std::move(tls));
  }
  ~Rig() { loop.run(server->stop()); }

  template <typename T>
  Result<T> run(Task<Result<T>> task) {
    return loop.run(with_deadline(real_clock, 20s, "the test", std::move(task)));
  }

  void advance(Duration duration) {
    loop.settle();
    clock.advance(duration);
    loop.settle();
  }

  void run_until(const std::function<bool()>& condition) { must(run(poll(condition))); }
  Client client() { return must(run(Client::connect(real_clock, address, 20s))); }

  ManualClock clock;
  SystemClock real_clock;
  Loop loop;
  Endpoint address;
  std::optional<Server> server;

 private:
  Task<Result<>> poll(const std::function<bool()>& condition) {
    while (!condition()) co_await real_clock.sleep(1ms);
    co_return Result<>{};
  }
};

class Peer {
 public:
  explicit Peer(Rig& rig, std::string_view first_bytes = {}) : rig_{rig} {
    Fd socket = must(rig.run(dial(rig.address)));
    socket_ = socket.get();
    stream_ = make_stream(rig.loop.executor(), std::move(socket));
    send(first_bytes);
  }

  Result<> shake_hands(const TlsClient& tls, std::string host) {
    TRY(stream_, rig_.run(tls.connect(std::move(stream_), std::move(host))));
    return {};
  }

  void send(std::string_view bytes) {
    must(rig_.run(stream_->write(bytes)));
    rig_.loop.settle();
  }

  // Appends to `received`, and gives 0 at the end.
  Result<size_t> read() {
    std::string piece(64 * kKiB, '\0');
    TRY(const size_t count, rig_.run(stream_->read_some(piece)));
    received.append(piece, 0, count);
    return count;
  }

  const std::string& read_until(std::string_view text) {
    while (!received.contains(text) && must(read()) > 0) {
    }
    return received;
  }

  const std::string& read_to_end() {
    while (must(read()) > 0) {
    }
    return received;
  }

  // Neither bytes nor the end have arrived.
  bool hears_nothing() const {
    char byte = 0;
    return ::recv(socket_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
  }

  void send_below_tls(std::string_view bytes) const { ::send(socket_, bytes.begin(), bytes.size(), 0); }
  void stop_sending() const { ::shutdown(socket_, SHUT_WR); }
  void hang_up() { stream_.reset(); }

  std::string received;

 private:
  Rig& rig_;
  int socket_ = -1;
  std::unique_ptr<Stream> stream_;
};

}  // namespace airlock::http
