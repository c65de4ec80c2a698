// The input is a script: pieces, parted by "\xFF\xFE", that a guest and an origin send by turns. They go
// through the gateway's own reading of HTTP/1.1, and through its bridge of HTTP/2. Nothing is dialled.
//
// The origin must be sent only requests that the policy allows.
#include <sys/socket.h>

#include <cstdint>
#include <cstdlib>
#include <ranges>

#include "base/loop.h"
#include "gateway/http1_exchange.h"
#include "gateway/http2_bridge.h"

namespace airlock::gateway {
namespace {

using Script = std::vector<std::string_view>;

void check(bool holds) {
  if (!holds) std::abort();
}

void check_request(std::string_view method, std::string_view target,
                   std::optional<std::string_view> authority) {
  check(method == "GET" || method == "POST");
  check(authority == "a.test" || authority == "a.test:443");
  const std::string_view path = target.substr(0, target.find('?'));
  check((path == "/ok" || path.starts_with("/ok/")) && !path.contains("/../") && !path.ends_with("/.."));
}

bool feed_head(http::Parser& parser, std::string_view& bytes) {
  while (!parser.has_head()) {
    const auto step = parser.feed(bytes);
    if (!step || step->used == 0) return parser.has_head() && step;
    bytes.remove_prefix(step->used);
  }
  return true;
}

void play_http1(Inspector& inspector, Script script) {
  Exchange exchange;
  if (!feed_head(exchange.parser, script[0]) || !exchange.take_head()) return;
  auto ticket = inspector.admit(exchange.head);
  if (!ticket) return;
  exchange.ticket = *std::move(ticket);

  const std::string written = exchange.format_request(nullptr);
  std::string_view rest = written;
  http::Parser origin{http::Parser::Kind::kRequest, 2 * kLongestHead};
  if (exchange.head.headers.size() >= http::kMostHeaders) return;
  check(feed_head(origin, rest) && rest.empty() && origin.head().length == exchange.parser.head().length);
  check_request(origin.head().method, origin.head().target, origin.head().headers.get("Host"));

  http::Parser reply{http::Parser::Kind::kReply, kLongestHead};
  if (script.size() > 1 && feed_head(reply, script[1])) std::ignore = Reply::to(exchange, reply);
}

// Reads what the bridge sends to its origin, as an origin would.
struct Witness final : Http2Session::Listener {
  void on_headers(StreamId, http::Headers headers, bool) override {
    check_request(headers.get(":method").value_or(""), headers.get(":path").value_or(""),
                  headers.get(":authority"));
    check(!headers.get("host"));
  }
  void on_data(StreamId, std::string_view) override {}
  void on_end(StreamId) override {}
  void on_close(StreamId, StreamError) override {}
  void on_farewell() override {}
  Outgoing* body_of(StreamId) override { return nullptr; }
  void on_sent(StreamId, size_t) override {}
};

void play_http2(Inspector& inspector, const Script& script) {
  Http2Bridge bridge{inspector};
  Witness witness;
  Http2Session origin{Http2Session::Role::kServer, witness, kMiB};
  bridge.origin_reached();
  bool has_origin = true;
  for (size_t turn = 0; turn < script.size(); ++turn) {
    if (turn % 2 == 0 && !bridge.guest().receive(script[turn])) return;
    if (turn % 2 == 1 && has_origin && !bridge.origin().receive(script[turn])) {
      has_origin = false;
      bridge.origin_lost(Denial::failed("it broke"));
    }
    for (std::string_view sent; has_origin && !(sent = bridge.origin().produce().value_or("")).empty();) {
      std::ignore = origin.receive(sent);
    }
    while (!bridge.guest().produce().value_or("").empty()) {
    }
  }
}

void play(std::string_view input) {
  static Loop loop;
  ManualClock clock;
  Context context{.executor = loop.executor(), .clock = clock, .gatekeeper = Gatekeeper{[](const auto&) {
                                                                 return false;
                                                               }}};
  const egress::Hostname name = *egress::Hostname::parse("a.test");
  const egress::Rule rule{.allows = true,
                          .target = name,
                          .protocol = egress::Protocol::kHttp,
                          .methods = {"GET", "POST"},
                          .path_prefixes = {"/ok"}};
  context.gatekeeper.update(
      {}, {.policy = {{.rules = {rule}}},
           .credentials = {{.host = name, .header = "key", .value = "secret", .masks = {"secret"}}}});
  Call call{context, Fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)}, {.port = 443}};
  Inspector inspector{call, name};

  Script script;
  for (const auto piece : std::views::split(input, std::string_view{"\xFF\xFE"}))
    script.emplace_back(piece.begin(), piece.end());
  if (!script.empty())
    (input.starts_with("PRI") ? play_http2(inspector, script) : play_http1(inspector, script));
}

}  // namespace
}  // namespace airlock::gateway

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  airlock::gateway::play({reinterpret_cast<const char*>(data), size});
  return 0;
}
