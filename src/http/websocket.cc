// Beast's WebSocket over a Connection. Beast gives up on a socket when one operation is cancelled, so here
// they are started with callbacks and always run to their end; tasks only wait for them.
#include "http/websocket.h"

#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "base/text.h"
#include "http/handshake.h"

namespace airlock::http {
namespace asio = boost::asio;
namespace beast = boost::beast;
namespace websocket = beast::websocket;
namespace {

constexpr size_t kLargestKeptBuffer = 128 * kKiB;

using Completion = std::move_only_function<void(beast::error_code, size_t)>;

// A Connection in the shape of an Asio stream.
struct Transport {
  using executor_type = Executor;
  Executor get_executor() const noexcept { return executor; }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    const asio::mutable_buffer first = beast::buffers_front(buffers);
    start(connection->read_raw({static_cast<char*>(first.data()), first.size()}),
          std::forward<Handler>(handler));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    start(write(beast::buffers_to_string(buffers)), std::forward<Handler>(handler));
  }

  Task<Result<size_t>> write(std::string bytes) const {
    CO_TRY(co_await connection->write(bytes));
    co_return bytes.size();
  }

  void start(Task<Result<size_t>> transfer, Completion done) {
    if (tasks == nullptr) return complete(std::move(done), asio::error::operation_aborted, 0);
    tasks->spawn(run(std::move(transfer), std::move(done)));
  }

  // `done` keeps this object alive. Beast must hear of every end, or its queued operations would leak.
  Task<> run(Task<Result<size_t>> transfer, Completion done) {
    Result<size_t> count;
    try {
      count = co_await std::move(transfer);
    } catch (const boost::system::system_error&) {
      count = fail(Code::kUnavailable, "the WebSocket was dropped");
    }
    if (!count) failure = count.error();
    beast::error_code error;
    if (count.value_or(0) == 0) error = asio::error::connection_reset;
    complete(std::move(done), error, count.value_or(0));
  }

  void complete(Completion done, beast::error_code error, size_t count) const {
    asio::post(executor, [done = std::move(done), error, count]() mutable { done(error, count); });
  }

  Executor executor;
  std::shared_ptr<Connection> connection;
  TaskGroup* tasks = nullptr;  // Null once the socket's owner has dropped it.
  std::optional<Error> failure;
};

// Beast finds these two by their arguments.
template <typename Handler>
void async_teardown(beast::role_type, Transport& transport, Handler&& handler) {
  transport.connection->stop_sending();
  transport.complete([done = std::forward<Handler>(handler)](auto error, size_t) mutable { done(error); }, {},
                     0);
}

void beast_close_socket(Transport& transport) { transport.connection->stop_sending(); }

struct Operation {
  bool running = false;
  beast::error_code error;
};

// All that an operation in progress refers to.
struct Shared {
  websocket::stream<Transport, false> stream;
  websocket::response_type handshake_reply;
  beast::flat_buffer incoming;
  std::string outgoing;
  Operation reading;
  Operation writing;
  Operation closing;
  Notifier finished;
};

struct Finish {
  void operator()(beast::error_code error, size_t = 0) const {
    *operation = {.running = false, .error = error};
    shared->finished.notify_all();
  }

  std::shared_ptr<Shared> shared;
  Operation* operation;
};

template <typename Message>
auto adding(Headers headers) {
  return websocket::stream_base::decorator{[headers = std::move(headers)](Message& message) {
    message.set(std::is_same_v<Message, websocket::request_type> ? "User-Agent" : "Server", "airlock");
    for (const auto& [name, value] : headers) message.set(name, value);
  }};
}

class BeastWebSocket final : public WebSocket {
 public:
  BeastWebSocket(const Executor& executor, const std::shared_ptr<Connection>& connection,
                 size_t message_limit)
      : tasks_{executor},
        shared_{new Shared{.stream = websocket::stream<Transport, false>{Transport{
                               .executor = executor, .connection = connection, .tasks = &tasks_}}}},
        stream_{shared_->stream} {
    stream_.read_message_max(message_limit);
    stream_.auto_fragment(false);
    stream_.write_buffer_bytes(64 * kKiB);
  }

  ~BeastWebSocket() override { stream_.next_layer().tasks = nullptr; }

  Task<Result<>> accept(std::string key, Headers headers) {
    beast::http::request<beast::http::empty_body> request{beast::http::verb::get, "/", 11};
    request.set("Host", "airlock");
    request.set("Connection", "upgrade");
    request.set("Upgrade", "websocket");
    request.set("Sec-WebSocket-Version", "13");
    request.set("Sec-WebSocket-Key", key);
    stream_.set_option(adding<websocket::response_type>(std::move(headers)));
    stream_.async_accept(request, start(shared_->writing));
    co_return co_await outcome_of(shared_->writing);
  }

  Task<Result<Response>> request(std::string host, ClientRequest request) {
    stream_.set_option(adding<websocket::request_type>(std::move(request.headers)));
    stream_.async_handshake(shared_->handshake_reply, host, request.target, start(shared_->writing));
    const auto shaken = co_await outcome_of(shared_->writing);
    if (shared_->writing.error != websocket::error::upgrade_declined) CO_TRY(Result<>{shaken});
    auto& reply = shared_->handshake_reply;
    Response response{.status = static_cast<int>(reply.result_int()), .body = std::move(reply.body())};
    for (const auto& field : reply) response.headers.add(field.name_string(), field.value());
    co_return response;
  }

  Task<Result<std::optional<Message>>> receive() override {
    if (closed_) co_return std::nullopt;
    if (!std::exchange(receiving_, true)) stream_.async_read(shared_->incoming, start(shared_->reading));
    const auto read = co_await outcome_of(shared_->reading);
    receiving_ = false;
    if (shared_->reading.error == websocket::error::closed) closed_ = true;
    if (closed_) co_return std::nullopt;
    CO_TRY(Result<>{read});
    Message message{.data = beast::buffers_to_string(shared_->incoming.data()),
                    .binary = stream_.got_binary()};
    shared_->incoming.clear();
    if (shared_->incoming.capacity() > kLargestKeptBuffer) shared_->incoming.shrink_to_fit();
    co_return message;
  }

  void set_message_limit(size_t limit) override { stream_.read_message_max(limit); }

  Task<Result<>> send(Message message) override {
    CO_TRY(const auto turn, co_await turn_to_write());
    shared_->outgoing = std::move(message.data);
    stream_.binary(message.binary);
    stream_.async_write(asio::buffer(shared_->outgoing), start(shared_->writing));
    const auto sent = co_await outcome_of(shared_->writing);
    std::string{}.swap(shared_->outgoing);
    co_return sent;
  }

  Task<Result<>> heartbeat() override {
    const auto turn = co_await turn_to_write();
    if (closed_) co_return Result<>{};
    if (!turn) co_return Failure{turn.error()};
    stream_.async_pong({}, start(shared_->writing));
    co_return co_await outcome_of(shared_->writing);
  }

  Task<> close(uint16_t code, std::string reason) override {
    if (std::exchange(closed_, true) || !stream_.is_open()) co_return;
    // A frame has room for 123 bytes, and mending a character that the cut splits adds up to six.
    const std::string fitted = to_valid_utf8(to_valid_utf8(reason).substr(0, 117));
    stream_.async_close({static_cast<websocket::close_code>(code), fitted}, start(shared_->closing));
    const Connection& connection = *stream_.next_layer().connection;
    const Time latest = connection.clock().now() + (code == kCloseNormal ? connection.read_stall_time() : 0s);
    do {  // No event says that the last byte has been delivered.
      co_await race(wait_for(shared_->closing), connection.clock().sleep(kCloseAnswerTime));
    } while (shared_->closing.running && !connection.all_delivered() && connection.clock().now() < latest);
  }

  uint16_t close_code() const override { return stream_.reason().code; }

 private:
  Finish start(Operation& operation) {
    operation.running = true;
    return {.shared = shared_, .operation = &operation};
  }

  Task<> wait_for(const Operation& operation) {
    while (operation.running) co_await shared_->finished.wait();
  }

  Task<Result<>> outcome_of(const Operation& operation) {
    co_await wait_for(operation);
    if (!operation.error) co_return Result<>{};
    if (operation.error == websocket::error::message_too_big) {
      co_return fail(Code::kTooLarge, "a WebSocket message is longer than {} bytes",
                     stream_.read_message_max());
    }
    if (const auto& failure = stream_.next_layer().failure) co_return Failure{*failure};
    co_return fail(Code::kUnavailable, "the WebSocket broke: {}", operation.error.message());
  }

  Task<Result<Mutex::Lock>> turn_to_write() {
    auto turn = co_await writers_.lock();
    co_await wait_for(shared_->writing);  // Its task may have been cancelled.
    if (closed_ || !stream_.is_open()) co_return fail(Code::kUnavailable, "the WebSocket is closed");
    co_return turn;
  }

  TaskGroup tasks_;
  std::shared_ptr<Shared> shared_;
  websocket::stream<Transport, false>& stream_;
  Mutex writers_;
  bool receiving_ = false;  // A read has been started, and its message not yet taken.
  bool closed_ = false;
};

}  // namespace

Task<Result<std::unique_ptr<WebSocket>>> accept_websocket(std::shared_ptr<Connection> connection,
                                                          std::string key, Headers reply_headers,
                                                          size_t message_limit) {
  auto socket =
      std::make_unique<BeastWebSocket>(co_await asio::this_coro::executor, connection, message_limit);
  CO_TRY(co_await socket->accept(std::move(key), std::move(reply_headers)));
  co_return std::move(socket);
}

Task<Result<Client::Upgrade>> request_websocket(std::shared_ptr<Connection> connection, std::string host,
                                                ClientRequest request, size_t message_limit) {
  auto socket =
      std::make_unique<BeastWebSocket>(co_await asio::this_coro::executor, connection, message_limit);
  CO_TRY(Response response, co_await socket->request(std::move(host), std::move(request)));
  if (response.status != 101) socket.reset();
  co_return Client::Upgrade{.response = std::move(response), .socket = std::move(socket)};
}

}  // namespace airlock::http
