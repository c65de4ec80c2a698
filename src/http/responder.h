// The server's side of one exchange. Internal to this folder.
#pragma once

#include "http/connection.h"
#include "http/server.h"

namespace airlock::http {

class Responder final : public Exchange {
 public:
  Responder(std::shared_ptr<Connection> connection, const Service& service, const Limits& limits);

  // The three steps of an exchange. False says that the connection must close.
  Task<bool> receive_head();  // Refuses a bad one.
  Task<> answer();
  Task<bool> skip_unread_body();

  // Answers with an error of the server's own, after which the connection must close.
  Task<> refuse(int status, Error error);

  const Request& request() const override { return request_; }
  std::string client_address() const override;
  std::optional<uint64_t> body_length() const override { return body_length_; }
  Task<Result<std::string>> read_body(size_t limit) override;
  Task<Result<std::string_view>> read_piece() override;
  void read_while_replying() override { reads_while_replying_ = true; }
  Headers& common_headers() override { return common_headers_; }
  void allow_long_pauses() override;
  void on_reply(std::function<void(int)> listener) override { listener_ = std::move(listener); }
  bool replied() const override { return state_ != State::kReading; }
  Task<Result<>> reply(Response response) override;
  Task<Result<>> start_body(int status, Headers headers, std::optional<uint64_t> length) override;
  Task<Result<>> write(std::string_view piece) override;
  Task<Result<>> start_events(int status, Headers headers) override;
  Task<Result<>> send_event(Event event) override;
  Task<Result<WebSocket*>> upgrade(std::string subprotocol, size_t message_limit) override;
  Task<Result<>> tunnel(Headers headers, Duplex& other) override;

 private:
  enum class State { kReading, kReplying, kStreaming, kUpgraded, kComplete };

  Task<Result<>> read_request();
  Result<Request> read_target(const Head& head) const;
  Task<Result<>> ask_for_body();
  Result<std::string> begin_reply(int status, const Headers& headers, std::optional<uint64_t> length);
  Task<> handle();
  Task<> end_stream();
  Task<> watch_client();
  Task<> wait_for_reply();
  Task<> wait_until_abandoned();
  void note_end_of_body();
  Task<> keep_alive();
  void enter(State state);
  void begin_replying(int status);

  std::shared_ptr<Connection> connection_;
  const Service& service_;
  const Limits& limits_;
  Request request_;
  std::optional<uint64_t> body_length_;
  Headers common_headers_;
  std::function<void(int)> listener_;
  State state_ = State::kReading;
  Notifier state_changed_;
  Mutex writers_;
  std::optional<uint64_t> left_to_write_;
  std::unique_ptr<WebSocket> socket_;
  bool http_1_1_ = true;
  bool reusable_ = false;
  bool awaits_continue_ = false;
  bool done_reading_ = false;  // The handler has no more use for the connection's input.
  bool reads_while_replying_ = false;
  bool watches_input_ = true;  // For a hang-up before the reply.
  bool sends_events_ = false;
};

}  // namespace airlock::http
