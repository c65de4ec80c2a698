#pragma once

#include "http/exchange.h"

namespace airlock::cluster {

// What one replica adds to a request that it passes to another. It always replaces what a client sent, and
// only members reach the port on which it is believed.
inline constexpr const char* kRouteHeader = "Airlock-Route";

// A request that another replica has passed on, as its client sent it.
class Relayed final : public http::Exchange {
 public:
  Relayed(http::Exchange& inner, std::string client)
      : inner_{inner}, request_{inner.request()}, client_{std::move(client)} {
    request_.headers.remove(kRouteHeader);
  }

  const http::Request& request() const override { return request_; }
  std::string client_address() const override { return client_; }

  std::optional<uint64_t> body_length() const override { return inner_.body_length(); }
  Task<Result<std::string>> read_body(size_t limit) override { return inner_.read_body(limit); }
  Task<Result<std::string_view>> read_piece() override { return inner_.read_piece(); }
  void read_while_replying() override { inner_.read_while_replying(); }
  http::Headers& common_headers() override { return inner_.common_headers(); }
  void allow_long_pauses() override { inner_.allow_long_pauses(); }
  void on_reply(std::function<void(int)> listener) override { inner_.on_reply(std::move(listener)); }
  bool replied() const override { return inner_.replied(); }
  Task<Result<>> reply(http::Response response) override { return inner_.reply(std::move(response)); }
  Task<Result<>> start_body(int status, http::Headers headers, std::optional<uint64_t> length) override {
    return inner_.start_body(status, std::move(headers), length);
  }
  Task<Result<>> write(std::string_view piece) override { return inner_.write(piece); }
  Task<Result<>> start_events(int status, http::Headers headers) override {
    return inner_.start_events(status, std::move(headers));
  }
  Task<Result<>> send_event(http::Event event) override { return inner_.send_event(std::move(event)); }
  Task<Result<http::WebSocket*>> upgrade(std::string subprotocol, size_t message_limit) override {
    return inner_.upgrade(std::move(subprotocol), message_limit);
  }
  Task<Result<>> tunnel(http::Headers headers, Duplex& other) override {
    return inner_.tunnel(std::move(headers), other);
  }

 private:
  http::Exchange& inner_;
  http::Request request_;
  std::string client_;
};

}  // namespace airlock::cluster
