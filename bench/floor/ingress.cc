#include "bench/floor/ingress.h"

#include <array>

#include "base/crypto.h"

namespace airlock::bench {
namespace {

constexpr double kLeastRatio = 0.8;
constexpr uint16_t kEverywhere = 8000;
constexpr uint16_t kOnLoopback = 8001;

// Discards a body, and then sends as many MiB as the path says. It spends as little of the guest's CPU as it
// can, so that the way to it counts for as much as it can.
constexpr std::string_view kService = R"(
import os, select, socket
block, scratch = os.urandom(1 << 20), bytearray(1 << 20)
listeners = [socket.create_server(("", 8000)), socket.create_server(("127.0.0.1", 8001))]
if os.fork():
    os._exit(0)
while True:
    with select.select(listeners, [], [])[0][0].accept()[0] as peer:
        head, _, body = peer.recv(4096).lower().partition(b"\r\n\r\n")
        left = int(b"0" + head.partition(b"content-length: ")[2].split(b"\r")[0]) - len(body)
        while left > 0:
            left -= peer.recv_into(scratch) or left
        count = int(head.split()[1][1:])
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count << 20))
        for _ in range(count):
            peer.sendall(block)
)";

struct Figure {
  std::string name;
  uint16_t port = kEverywhere;  // The subject's. The floor has no way to the other.
  uint64_t up_mib = 0;
  uint64_t down_mib = 0;
};

Task<Result<Duration>> sample(Route& route, uint16_t port, const Figure& figure, const Payload& payload) {
  const Stopwatch::time_point began = Stopwatch::now();
  CO_TRY(http::Client client, co_await route.visit(port));
  const http::ClientRequest request{.method = "POST", .target = fmt::format("/{}", figure.down_mib)};
  const uint64_t size = figure.up_mib * kMiB;
  uint64_t sent = 0;
  CO_TRY(const http::Response reply,
         co_await client.upload(request, size, [&] { return payload.next(sent, size); }));
  uint64_t received = 0;
  for (bool more = true; more;) {
    CO_TRY(const std::string_view piece, co_await client.read_piece());
    received += piece.size();
    more = !piece.empty();
  }
  if (reply.status != 200 || sent != size || received != figure.down_mib * kMiB) {
    co_return fail(Code::kInternal, "{}: {} and {} bytes came back", figure.name, reply.status, received);
  }
  co_return Stopwatch::now() - began;
}

Row row_of(const Figure& figure, const Comparison& times) {
  const uint64_t mib = figure.up_mib + figure.down_mib;
  const double ratio = median_ms(times.floor) / median_ms(times.subject);
  const double rate = static_cast<double>(mib) * 1000 / median_ms(times.subject);
  const bool has_target = mib > 0 && figure.port == kEverywhere;
  return {figure.name,
          spread(times.subject),
          spread(times.floor),
          mib > 0 ? fmt::format("{:.2f}x the speed, {:.0f} MiB/s", ratio, rate)
                  : fmt::format("{:+.1f} ms", median_ms(times.subject) - median_ms(times.floor)),
          has_target ? verdict(ratio >= kLeastRatio, fmt::format("at least {}x", kLeastRatio)) : "",
          fmt::format("{:.1f}", in_ms(times.server_cpu) / static_cast<double>(times.subject.size())),
          std::to_string(times.subject.size())};
}

// The first round warms the caches, and is not counted.
Task<Result<Row>> compare(Figure figure, int count, Route& floor, Route& subject, const ServerProcess& server,
                          const Payload& payload) {
  fmt::print(stderr, "Timing {} of: {}\n", count, figure.name);
  Comparison times;
  std::array order{&floor, &subject};
  for (int round = 0; round <= count; ++round, std::swap(order[0], order[1])) {
    CO_TRY(const CpuTime before, server.cpu_time());
    for (Route* const route : order) {
      CO_TRY(const Duration took,
             co_await sample(*route, route == &floor ? kEverywhere : figure.port, figure, payload));
      if (round > 0) (route == &floor ? times.floor : times.subject).push_back(took);
    }
    CO_TRY(const CpuTime after, server.cpu_time());
    if (round > 0) times.server_cpu += after.total() - before.total();
  }
  co_return row_of(figure, times);
}

}  // namespace

Task<Result<std::vector<Row>>> measure_ingress(Plan plan, Route& floor, Route& subject,
                                               const ServerProcess& server) {
  for (Route* const route : {&floor, &subject}) {
    CO_TRY(co_await route->prepare());
    CO_TRY(co_await route->create());
    CO_TRY(co_await route->shell(fmt::format("echo {} | base64 -d | python3", to_base64(kService))));
    for (const uint16_t port : {kEverywhere, kOnLoopback}) CO_TRY(co_await route->open_port(port));
  }

  const Payload payload;
  const uint64_t mib = plan.transfer_mib;
  std::vector<Row> rows{{"Ingress", "By host name, p50 ms", "Direct, p50 ms", "Against direct", "Target",
                         "Server CPU ms", "Samples"}};
  for (const uint16_t port : {kEverywhere, kOnLoopback}) {
    const std::string_view where = port == kOnLoopback ? ", service on loopback" : "";
    const std::array<Figure, 3> figures{
        {{.name = fmt::format("download {} MiB{}", mib, where), .port = port, .down_mib = mib},
         {.name = fmt::format("upload {} MiB{}", mib, where), .port = port, .up_mib = mib},
         {.name = fmt::format("empty request, new connection{}", where), .port = port}}};
    for (const Figure& figure : figures) {
      const int count = figure.up_mib + figure.down_mib > 0 ? plan.transfers : plan.commands;
      CO_TRY(Row row, co_await compare(figure, count, floor, subject, server, payload));
      rows.push_back(std::move(row));
    }
  }
  for (Route* const route : {&floor, &subject}) CO_TRY(co_await route->destroy());
  co_return rows;
}

}  // namespace airlock::bench
