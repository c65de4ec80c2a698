#include "bench/floor/api_client.h"

#include <boost/json.hpp>

#include "base/crypto.h"
#include "http/events.h"
#include "http/url.h"

namespace airlock::bench {
namespace {

constexpr Duration kPatience = 10min;

// Without a policy, a create would not wait for its gateway.
constexpr std::string_view kPolicy = R"({"egress":{"default_action":"deny","allow":[{"preset":"pypi"}]}})";

std::string path_of(SandboxId sandbox) { return "/v1/sandboxes/" + sandbox.text(); }
std::string file_of(SandboxId sandbox) {
  return fmt::format("{}/files?path={}", path_of(sandbox), kGuestFile);
}

}  // namespace

std::string text_at(std::string_view json, std::string_view pointer) {
  boost::system::error_code error;
  const boost::json::value document = boost::json::parse(json, error);
  const boost::json::value* const found = document.find_pointer(pointer, error);
  if (found == nullptr) return "";
  return found->is_string() ? std::string{found->get_string()} : boost::json::serialize(*found);
}

Result<ApiClient> ApiClient::make(Clock& clock, std::string_view url, std::string key) {
  TRY(const http::Url server, http::parse_url(url));
  return ApiClient{clock, server.endpoint, std::move(key)};
}

Task<Result<>> ApiClient::connect() {
  const Stopwatch::time_point before = std::exchange(used_at_, Stopwatch::now());
  if (used_at_ - before < 10s && client_ && client_->reusable()) co_return Result<>{};
  CO_TRY(http::Client client, co_await http::Client::connect(clock_, server_, kPatience));
  client_.emplace(std::move(client));
  co_return Result<>{};
}

Task<Result<SandboxId>> ApiClient::create(std::optional<Resources> size) {
  const std::string resources =
      size ? fmt::format(R"(,"resources":{{"vcpu":{},"memory_mib":{},"disk_mib":{}}})", size->vcpu,
                         size->memory_mib, size->disk_mib)
           : "";
  std::string body = fmt::format(R"({{"template":"base","network_policy":{}{}}})", kPolicy, resources);
  CO_TRY(const std::string reply, co_await operate("POST", "/v1/sandboxes", std::move(body)));
  const auto id = SandboxId::parse(text_at(reply, "/sandbox_id"));
  if (!id) co_return fail(Code::kInternal, "create: {}", reply);
  co_return *id;
}

Task<Result<std::string>> ApiClient::act(SandboxId sandbox, std::string action) {
  return operate("POST", fmt::format("{}:{}", path_of(sandbox), action));
}

Task<Result<>> ApiClient::destroy(SandboxId sandbox) {
  CO_TRY(co_await operate("DELETE", path_of(sandbox)));
  co_return Result<>{};
}

Task<Result<>> ApiClient::remove_snapshot(std::string id) {
  CO_TRY(co_await call(request("DELETE", "/v1/snapshots/" + id)));
  co_return Result<>{};
}

Task<Result<Stopwatch::time_point>> ApiClient::echo(SandboxId sandbox) {
  return say_hi(sandbox, R"(["echo","hi"])");
}

Task<Result<Stopwatch::time_point>> ApiClient::shell(SandboxId sandbox, std::string script) {
  return say_hi(sandbox, fmt::format(R"(["sh","-c","{} && echo hi"])", script));
}

Task<Result<Stopwatch::time_point>> ApiClient::say_hi(SandboxId sandbox, std::string argv) {
  http::ClientRequest command =
      request("POST", path_of(sandbox) + "/commands", fmt::format(R"({{"command":{}}})", argv));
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
  if (!first_at || !exited) co_return fail(Code::kInternal, "{} did not say hi and exit", argv);
  co_return *first_at;
}

Task<Result<>> ApiClient::upload(SandboxId sandbox, const Payload& payload, uint64_t size) {
  CO_TRY(co_await connect());
  uint64_t sent = 0;
  const auto source = [&] { return payload.next(sent, size); };
  CO_TRY(const http::Response head, co_await client_->upload(request("PUT", file_of(sandbox)), size, source));
  CO_TRY(co_await expect_success(head.status));
  CO_TRY(co_await client_->read_body(kMiB));
  co_return Result<>{};
}

Task<Result<>> ApiClient::download(SandboxId sandbox, const Payload& payload, uint64_t size) {
  CO_TRY(co_await begin(request("GET", file_of(sandbox))));
  co_return co_await payload.check([this] { return client_->read_piece(); }, size);
}

Task<Result<>> ApiClient::open_port(SandboxId sandbox, uint16_t port) {
  const std::string target = fmt::format("{}/ports/{}/open", path_of(sandbox), port);
  CO_TRY(co_await call(request("POST", target, R"({"visibility":"public"})")));
  co_return Result<>{};
}

Task<Result<http::Client>> ApiClient::visit(SandboxId sandbox, uint16_t port) {
  CO_TRY(Fd socket, co_await http::dial(server_));
  co_return http::Client{clock_, make_stream(co_await boost::asio::this_coro::executor, std::move(socket)),
                         fmt::format("{}-{}.localhost", port, sandbox.uuid.hex()), kPatience};
}

Task<Result<std::string>> ApiClient::isolation() {
  CO_TRY(const std::string reply, co_await call(request("GET", "/v1/info")));
  co_return text_at(reply, "/isolation");
}

http::ClientRequest ApiClient::request(std::string method, std::string target, std::string json) const {
  http::Headers headers{{"Authorization", "Bearer " + key_}};
  if (!json.empty()) headers.add("Content-Type", "application/json");
  return {std::move(method), std::move(target), std::move(headers), std::move(json)};
}

Task<Result<>> ApiClient::expect_success(int status) {
  if (status / 100 == 2) co_return Result<>{};
  CO_TRY(const std::string body, co_await client_->read_body(kMiB));
  co_return fail(Code::kInternal, "the server answered {}: {}", status, body);
}

Task<Result<>> ApiClient::begin(http::ClientRequest message) {
  CO_TRY(co_await connect());
  CO_TRY(const http::Response head, co_await client_->send(std::move(message)));
  co_return co_await expect_success(head.status);
}

Task<Result<std::string>> ApiClient::call(http::ClientRequest message) {
  CO_TRY(co_await begin(std::move(message)));
  co_return co_await client_->read_body(kMiB);
}

Task<Result<std::string>> ApiClient::operate(std::string method, std::string target, std::string json) {
  CO_TRY(std::string reply, co_await call(request(method, target + "?wait=300", std::move(json))));
  if (text_at(reply, "/operation/state") == "succeeded") co_return reply;
  co_return fail(Code::kInternal, "{} {}: {}", method, target, reply);
}

}  // namespace airlock::bench
