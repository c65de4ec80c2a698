#include "bench/floor/envd.h"

#include <array>
#include <span>

#include "api/e2b/envd/connect.h"
#include "api/e2b/wire.h"
#include "base/crypto.h"
#include "http/url.h"
#include "model/port.h"

namespace airlock::bench {
namespace {

using api::Json;
namespace e2b = api::e2b;

constexpr double kMostExtraMs = 3;
constexpr int kStreams = 200;
constexpr double kMostStreamsMib = 50;
constexpr Duration kPatience = 10min;

enum class Way { kEnvd, kNative };

class Run {
 public:
  Run(const ServerProcess& server, Clock& clock, SandboxId sandbox)
      : server_{server}, clock_{clock}, sandbox_{sandbox} {}

  Task<Result<std::vector<Row>>> all(int commands) {
    CO_TRY(http::Client client, co_await connect());
    CO_TRY(co_await fetch_token(client));
    CO_TRY(Row command, co_await time_commands(client, commands));
    CO_TRY(Row streams, co_await weigh_streams());
    co_return std::vector<Row>{
        {"Figure", "E2B", "/v1", "E2B against /v1", "Target", "Server CPU ms", "Samples"},
        std::move(command),
        std::move(streams)};
  }

 private:
  Task<Result<http::Client>> connect() {
    CO_TRY(const http::Url url, http::parse_url(server_.url()));
    co_return co_await http::Client::connect(clock_, url.endpoint, kPatience);
  }

  Task<Result<>> fetch_token(http::Client& client) {
    http::ClientRequest request{.target = "/sandboxes/" + e2b::spell(sandbox_),
                                .headers = {{"X-API-Key", server_.api_key()}}};
    CO_TRY(const http::Response reply, co_await client.fetch(std::move(request), kMiB));
    token_ = text_at(reply.body, "/envdAccessToken");
    if (token_.empty()) co_return fail(Code::kInternal, "get the sandbox's token: {}", reply.body);
    co_return Result<>{};
  }

  http::ClientRequest command(Way way, const std::vector<std::string>& argv) const {
    if (way == Way::kNative) {
      return {"POST",
              fmt::format("/v1/sandboxes/{}/commands", sandbox_.text()),
              {{"Authorization", "Bearer " + server_.api_key()},
               {"Content-Type", "application/json"},
               {"Accept", "text/event-stream"}},
              Json::object({{"command", Json::array_of(argv)}}).text()};
    }
    const Json process =
        Json::object({{"cmd", argv[0]}, {"args", Json::array_of(std::span{argv}.subspan(1))}});
    return {"POST",
            "/process.Process/Start",
            {{"E2b-Sandbox-Id", e2b::spell(sandbox_)},
             {"E2b-Sandbox-Port", std::to_string(kEnvdPort)},
             {"X-Access-Token", token_},
             {"Content-Type", std::string{e2b::envd::kStreamType}}},
            e2b::envd::message_frame(Json::object({{"process", process}, {"stdin", false}}))};
  }

  Task<Result<Duration>> echo(http::Client& client, Way way) {
    http::ClientRequest request = command(way, {"/bin/bash", "-l", "-c", "echo hi"});  // As the SDKs run it.
    const Stopwatch::time_point began = Stopwatch::now();
    CO_TRY(const http::Response reply, co_await client.fetch(std::move(request), kMiB));
    const Duration took = Stopwatch::now() - began;
    const std::string_view exit = way == Way::kEnvd ? "exit status 0" : "process_exited";
    if (reply.body.contains(to_base64("hi\n")) && reply.body.contains(exit)) co_return took;
    co_return fail(Code::kInternal, "the command did not say hi and exit: {}", reply.body);
  }

  Task<Result<Row>> time_commands(http::Client& client, int count) {
    fmt::print(stderr, "Timing {} commands of E2B's\n", count);
    std::array order{Way::kEnvd, Way::kNative};
    for (const Way way : order) CO_TRY(co_await echo(client, way));  // Warms the caches.
    Samples envd;
    Samples native;
    Duration envd_cpu{};
    const Stopwatch::time_point began = Stopwatch::now();
    for (int round = 0; round < count; ++round) {
      for (const Way way : order) {
        CO_TRY(const CpuTime before, server_.cpu_time());
        CO_TRY((way == Way::kEnvd ? envd : native).emplace_back(), co_await echo(client, way));
        CO_TRY(const CpuTime after, server_.cpu_time());
        if (way == Way::kEnvd) envd_cpu += after.total() - before.total();
      }
      std::swap(order[0], order[1]);
    }
    const Difference extra = difference_of_pairs(envd, native);
    co_return Row{"`bash -l -c 'echo hi'`, to its exit, p50 ms",
                  spread(envd),
                  spread(native),
                  fmt::format("{:+.1f} +/- {:.1f} ms", extra.median_ms, extra.margin_ms),
                  verdict(extra.median_ms <= kMostExtraMs, fmt::format("at most +{} ms", kMostExtraMs)),
                  fmt::format("{:.1f}", in_ms(envd_cpu) / count),
                  fmt::format("{} at {:.1f}/s", count, count * 1000 / in_ms(Stopwatch::now() - began))};
  }

  // Gives the growth of the server. Each stream has carried enough to have its buffers at their full size.
  Task<Result<double>> open_streams(Way way, std::vector<http::Client>& open) {
    constexpr size_t kOutput = 128 * kKiB;
    const std::string script =
        fmt::format("dd if=/dev/zero bs={} count=1 status=none; exec sleep 3600", kOutput);
    const http::ClientRequest request = command(way, {"sh", "-c", script});
    CO_TRY(const Memory before, server_.memory());
    for (int i = 0; i < kStreams; ++i) {
      CO_TRY(http::Client client, co_await connect());
      CO_TRY(co_await client.send(request));
      for (size_t seen = 0; seen < kOutput * 4 / 3;) {  // In base64.
        CO_TRY(const std::string_view piece, co_await client.read_piece());
        if (piece.empty()) co_return fail(Code::kInternal, "stream {} ended early", i + 1);
        seen += piece.size();
      }
      open.push_back(std::move(client));
    }
    CO_TRY(const Memory after, server_.memory());
    co_return after.server_rss_mib - before.server_rss_mib;
  }

  // The first set stays open, so that the second cannot reuse its memory.
  Task<Result<Row>> weigh_streams() {
    fmt::print(stderr, "Opening {} streams on each API\n", kStreams);
    std::vector<http::Client> open;
    CO_TRY(const double envd, co_await open_streams(Way::kEnvd, open));
    CO_TRY(const double native, co_await open_streams(Way::kNative, open));
    co_return Row{fmt::format("{} open streams, MiB more of the server's RSS", kStreams),
                  fmt::format("{:.1f}", envd),
                  fmt::format("{:.1f}", native),
                  fmt::format("{:+.1f} MiB", envd - native),
                  verdict(envd <= kMostStreamsMib, fmt::format("at most {} MiB", kMostStreamsMib)),
                  "",
                  "1"};
  }

  const ServerProcess& server_;
  Clock& clock_;
  SandboxId sandbox_;
  std::string token_;
};

}  // namespace

Task<Result<std::vector<Row>>> measure_envd(int commands, ApiClient& api, const ServerProcess& server,
                                            Clock& clock) {
  CO_TRY(const SandboxId sandbox, co_await api.create());
  Run run{server, clock, sandbox};
  auto rows = co_await run.all(commands);
  CO_TRY(co_await api.destroy(sandbox));
  co_return rows;
}

}  // namespace airlock::bench
