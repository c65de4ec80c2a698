#include <boost/json.hpp>

#include "base/crypto.h"
#include "bench/route.h"
#include "http/client.h"
#include "http/events.h"
#include "http/url.h"

namespace airlock::bench {
namespace {

constexpr Duration kPatience = 5min;

// The string at a JSON pointer, or nothing.
std::string string_at(std::string_view json, std::string_view pointer) {
  boost::system::error_code error;
  const boost::json::value document = boost::json::parse(json, error);
  const boost::json::value* const found = document.find_pointer(pointer, error);
  return found != nullptr && found->is_string() ? std::string{found->get_string()} : "";
}

Task<Result<std::string_view>> next_piece(const Payload& payload, uint64_t& sent, uint64_t size) {
  const std::string_view piece = payload.piece(sent, size);
  sent += piece.size();
  co_return piece;
}

class ApiRoute final : public Route {
 public:
  ApiRoute(Clock& clock, http::Endpoint server, std::string key)
      : clock_{clock}, server_{std::move(server)}, key_{std::move(key)} {}

  Task<Result<>> prepare() override { return connect(); }

  Task<Result<>> create() override {
    CO_TRY(const std::string reply,
           co_await call(request("POST", "/v1/sandboxes", R"({"template":"base"})")));
    if (string_at(reply, "/sandbox/state") != "running") co_return fail(Code::kInternal, "create: {}", reply);
    sandbox_ = "/v1/sandboxes/" + string_at(reply, "/sandbox_id");
    co_return Result<>{};
  }

  Task<Result<>> destroy() override {
    CO_TRY(const std::string reply, co_await call(request("DELETE", sandbox_)));
    if (string_at(reply, "/operation/state") != "succeeded")
      co_return fail(Code::kInternal, "delete: {}", reply);
    co_return Result<>{};
  }

  Task<Result<Stopwatch::time_point>> echo() override {
    http::ClientRequest command = request("POST", sandbox_ + "/commands", R"({"command":["echo","hi"]})");
    command.headers.add("Accept", "text/event-stream");
    CO_TRY(co_await begin(std::move(command)));

    std::optional<Stopwatch::time_point> first_at;
    bool exited = false;
    http::EventParser parser{kMiB};
    while (true) {
      CO_TRY(const std::string_view piece, co_await client_->read_piece());
      if (piece.empty()) break;
      CO_TRY(const std::vector<http::Event> events, parser.feed(piece));
      for (const http::Event& event : events) {
        if (event.name == "stdout" && event.data.contains(to_base64("hi\n"))) first_at = Stopwatch::now();
        exited = exited || event.name == "process_exited";
      }
    }
    if (!first_at || !exited) co_return fail(Code::kInternal, "echo did not say hi and exit");
    co_return *first_at;
  }

  Task<Result<>> upload(const Payload& payload, uint64_t size) override {
    CO_TRY(co_await connect());
    uint64_t sent = 0;
    const auto source = [&] { return next_piece(payload, sent, size); };
    CO_TRY(const http::Response head, co_await client_->upload(request("PUT", file()), size, source));
    CO_TRY(co_await expect_success(head.status));
    CO_TRY(co_await client_->read_body(kMiB));
    co_return Result<>{};
  }

  Task<Result<>> download(const Payload& payload, uint64_t size) override {
    CO_TRY(co_await begin(request("GET", file())));
    co_return co_await payload.check([this] { return client_->read_piece(); }, size);
  }

  Task<Result<std::string>> isolation() {
    CO_TRY(const std::string reply, co_await call(request("GET", "/v1/info")));
    co_return string_at(reply, "/isolation");
  }

 private:
  std::string file() const { return fmt::format("{}/files?path={}", sandbox_, kGuestFile); }

  http::ClientRequest request(std::string method, std::string target, std::string json = "") const {
    http::Headers headers{{"Authorization", "Bearer " + key_}};
    if (!json.empty()) headers.add("Content-Type", "application/json");
    return {std::move(method), std::move(target), std::move(headers), std::move(json)};
  }

  // Keeps its connection, as an SDK does, unless the server may be about to close it as idle.
  Task<Result<>> connect() {
    const Stopwatch::time_point before = std::exchange(used_at_, Stopwatch::now());
    if (used_at_ - before < 10s && client_ && client_->reusable()) co_return Result<>{};
    CO_TRY(http::Client client, co_await http::Client::connect(clock_, server_, kPatience));
    client_.emplace(std::move(client));
    co_return Result<>{};
  }

  Task<Result<>> expect_success(int status) {
    if (status / 100 == 2) co_return Result<>{};
    CO_TRY(const std::string body, co_await client_->read_body(kMiB));
    co_return fail(Code::kInternal, "the server answered {}: {}", status, body);
  }

  Task<Result<>> begin(http::ClientRequest message) {
    CO_TRY(co_await connect());
    CO_TRY(const http::Response head, co_await client_->send(std::move(message)));
    co_return co_await expect_success(head.status);
  }

  Task<Result<std::string>> call(http::ClientRequest message) {
    CO_TRY(co_await begin(std::move(message)));
    co_return co_await client_->read_body(kMiB);
  }

  Clock& clock_;
  http::Endpoint server_;
  std::string key_;
  std::optional<http::Client> client_;
  Stopwatch::time_point used_at_;
  std::string sandbox_;  // Its path.
};

}  // namespace

Task<Result<std::unique_ptr<Route>>> connect_api_route(Clock& clock, std::string url, std::string key,
                                                       Isolation isolation) {
  CO_TRY(const http::Url server, http::parse_url(url));
  auto route = std::make_unique<ApiRoute>(clock, server.endpoint, std::move(key));
  CO_TRY(const std::string served, co_await route->isolation());
  if (served != name_of(isolation)) {
    co_return fail(Code::kConflict, "the server runs {} and the floor {}", served, name_of(isolation));
  }
  co_return route;
}

}  // namespace airlock::bench
