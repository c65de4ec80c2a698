#include "cli/client/api_client.h"

#include <boost/json/serialize.hpp>

#include "base/loop.h"
#include "base/text.h"
#include "cli/client/rate_limit.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/tls_files.h"

namespace airlock::cli {
namespace {

constexpr Duration kPatience = 5min;
constexpr Duration kSpareLife = 10s;  // Too short for a server to have closed it as idle.
constexpr size_t kReplyLimit = 64 * kMiB;
constexpr size_t kFrameLimit = 4 * kMiB;

Result<Remote> make_remote(std::string_view source, const std::string& url_text, std::string key) {
  auto url = http::parse_url(url_text);
  if (!url) return while_doing(source, std::move(url).error());
  return Remote{.url = *url, .key = std::move(key), .public_url = *url};
}

Result<Remote> named_remote(const std::string& url, std::string key) {
  TRY(Remote remote, make_remote("AIRLOCK_URL", url, std::move(key)));
  if (!remote.url.secure) return remote;
  remote.ca_file = variable(kCaFileVariable);
  const auto roots = remote.ca_file ? read_certificates(*remote.ca_file) : std::vector<Certificate>{};
  if (!roots) return while_doing(kCaFileVariable, roots.error());
  TRY(remote.tls, http::TlsClient::trusting(*roots));
  return remote;
}

// It is dialled where it listens, which needs no DNS, and may be no name that its certificate has.
Result<Remote> local_remote(const Path& data_dir, const ServerAddress& server, std::string key) {
  TRY(Remote remote, make_remote(data_dir.native(), server.url, std::move(key)));
  remote.public_url = http::parse_url(server.public_url.value_or("")).value_or(remote.url);
  if (!remote.url.secure) return remote;
  if (!file_exists(data_dir / kCertificateFile)) remote.ca_file = data_dir / kLocalCaFile;
  TRY(const auto pinned, read_certificates(remote.ca_file.value_or(data_dir / kCertificateFile)));
  TRY(remote.tls, http::TlsClient::pinned_to(pinned.front()));
  return remote;
}

}  // namespace

Task<Result<http::Client>> Remote::connect(Clock& clock, Duration patience) const {
  return http::Client::connect(clock, url.endpoint, patience, tls ? &*tls : nullptr);
}

std::optional<Path> chosen_data_dir(const DataDirFlag& flag) {
  if (!flag && variable("AIRLOCK_URL")) return std::nullopt;
  return flag.value_or(default_data_dir());
}

Result<Remote> find_remote(const DataDirFlag& flag) {
  auto key = flag ? std::nullopt : variable("AIRLOCK_API_KEY");
  const auto data_dir = chosen_data_dir(flag);
  if (!data_dir) {
    // A data directory's key is never sent to a server that the directory did not name.
    if (!key) return fail(Code::kUnauthenticated, "AIRLOCK_URL is set, but AIRLOCK_API_KEY is not");
    return named_remote(*variable("AIRLOCK_URL"), *std::move(key));
  }
  const ServerAddress server = find_server(*data_dir);
  if (!server.running) {
    return fail(Code::kUnavailable, "no server is running; start one with: {}", serve_command(*data_dir));
  }
  if (!key) {
    TRY(key, read_api_key(*data_dir));
  }
  return local_remote(*data_dir, server, *std::move(key));
}

http::ClientRequest ApiClient::request(std::string method, std::string_view target) const {
  return {.method = std::move(method),
          .target = remote_.url.prefix + std::string{target},
          .headers = {{"Authorization", "Bearer " + remote_.key}}};
}

Task<Result<http::Client>> ApiClient::connect() {
  auto spare = std::exchange(spare_, std::nullopt);
  if (spare && clock_.now() - spare_since_ < kSpareLife) co_return *std::move(spare);
  auto client = co_await remote_.connect(clock_, kPatience);
  if (client) co_return client;
  if (client.error().code == Code::kUnauthenticated) {
    co_return fail(Code::kUnauthenticated, "{}; for a local CA, set {} to a copy of the server's {}",
                   client.error().message, kCaFileVariable, kLocalCaFile);
  }
  co_return fail(Code::kUnavailable, "{}; check AIRLOCK_URL, or start a server with: {}",
                 client.error().message, serve_command(default_data_dir()));
}

void ApiClient::keep(http::Client client) {
  if (!client.reusable()) return;
  spare_ = std::move(client);
  spare_since_ = clock_.now();
}

Error ApiClient::refusal(int status, std::string_view body) const {
  if (status == 401)
    return fail(Code::kUnauthenticated, "{} refused the API key", remote_.url.text()).error();
  const json::value reply = parse_json(body).value_or(nullptr);
  const json::value& nested = field(reply, "error");
  const json::value& envelope = nested.is_object() ? nested : reply;
  const std::string message = text_of(field(envelope, "message"));
  if (message.empty()) return fail(Code::kUnavailable, "{} answered {}", remote_.url.text(), status).error();
  Error error{.code = status == 404 ? Code::kNotFound : Code::kInternal, .message = message};
  for (const json::value& detail : items_of(field(envelope, "details")))
    error.details.push_back({.key = text_of(field(detail, "key")), .value = text_of(field(detail, "value"))});
  return error;
}

Task<Result<>> ApiClient::check(http::Client& client, int status) {
  if (status / 100 == 2) co_return Result<>{};
  co_return Failure{refusal(status, (co_await client.read_body(kMiB)).value_or(""))};
}

Task<Result<http::Client>> ApiClient::open(std::string method, std::string target, json::value body,
                                           std::string accept) {
  http::ClientRequest asking = request(std::move(method), target);
  asking.headers.add("Accept", std::move(accept));
  if (!body.is_null()) {
    asking.headers.add("Content-Type", "application/json");
    asking.body = json::serialize(body);
    if (to_valid_utf8(asking.body) != asking.body) {
      co_return fail(Code::kInvalid, "arguments, variables and file names must be UTF-8");
    }
  }
  for (int attempts = 1;; ++attempts) {
    CO_TRY(http::Client client, co_await connect());
    CO_TRY(const http::Response reply, co_await client.send(asking));
    const Result<> accepted = co_await check(client, reply.status);
    if (accepted) co_return client;
    CO_TRY(co_await wait_out_rate(clock_, accepted.error(), attempts));
  }
}

Task<Result<json::value>> ApiClient::call(std::string method, std::string target, json::value body) {
  CO_TRY(http::Client client, co_await open(method, std::move(target), std::move(body)));
  CO_TRY(const std::string text, co_await client.read_body(kReplyLimit));
  keep(std::move(client));
  if (text.empty() && method == "DELETE") co_return json::value{};
  co_return parse_json(text);
}

Task<Result<bool>> ApiClient::exists(std::string target) {
  CO_TRY(http::Client client, co_await connect());
  CO_TRY(const http::Response reply, co_await client.send(request("HEAD", target)));
  if (reply.status / 100 == 2 || reply.status == 404) co_return reply.status != 404;
  // Only a reply with a body says why.
  const auto again = co_await open("GET", std::move(target));
  if (!again && again.error().code != Code::kNotFound) co_return Failure{again.error()};
  co_return again.has_value();
}

Task<Result<>> ApiClient::upload(std::string target, std::optional<uint64_t> length,
                                 http::Client::Source source) {
  http::ClientRequest asking = request("PUT", target);
  asking.headers.add("Content-Type", "application/octet-stream");
  CO_TRY(http::Client client, co_await connect());
  CO_TRY(const http::Response reply, co_await client.upload(std::move(asking), length, std::move(source)));
  CO_TRY(co_await check(client, reply.status));
  CO_TRY(co_await client.read_body(kMiB));
  keep(std::move(client));
  co_return Result<>{};
}

Task<Result<std::unique_ptr<http::WebSocket>>> ApiClient::attach(std::string session_id, std::string token) {
  const std::string target =
      fmt::format("{}/v1/sessions/{}/attach", remote_.url.prefix, http::escape(session_id));
  const http::Headers headers{{"Authorization", "Bearer " + token}};
  for (int attempts = 1;; ++attempts) {
    CO_TRY(http::Client client, co_await connect());
    CO_TRY(auto upgrade, co_await client.upgrade(target, headers, kFrameLimit));
    if (upgrade.socket) co_return std::move(upgrade.socket);
    CO_TRY(co_await wait_out_rate(clock_, refusal(upgrade.response.status, upgrade.response.body), attempts));
  }
}

Task<Result<json::array>> list_all(ApiClient& api, std::string path, std::vector<http::Field> filters) {
  json::array items;
  std::string cursor;
  do {
    std::vector<http::Field> query = filters;
    if (!cursor.empty()) query.push_back({.name = "cursor", .value = cursor});
    CO_TRY(const json::value page, co_await api.call("GET", path + http::format_query(query)));
    for (const json::value& item : items_of(field(page, "data"))) items.push_back(item);
    cursor = text_of(field(page, "next_cursor"));
  } while (!cursor.empty());
  co_return items;
}

Result<int> with_api(const DataDirFlag& flag, const std::function<Task<Result<int>>(ApiClient&)>& command) {
  TRY(Remote remote, find_remote(flag));
  SystemClock clock;
  Loop loop;
  ApiClient api{clock, std::move(remote)};
  auto status = loop.run(command(api));
  loop.settle();  // Lets tasks that were cancelled on the way out unwind.
  return status;
}

}  // namespace airlock::cli
