// The two ways to a sandbox that the benchmark compares: through the API, and with nothing in between.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "http/client.h"
#include "node/local_node.h"

namespace airlock::bench {

using Stopwatch = std::chrono::steady_clock;

inline constexpr std::string_view kGuestFile = "/data/bench";

// Incompressible bytes of any length: one random block, of 64 MiB, repeated.
class Payload {
 public:
  Payload();

  // What follows `offset` in a file of `size`, a piece at a time. Empty at the end.
  std::string_view piece(uint64_t offset, uint64_t size) const;

  // The same as an upload's source, which moves `sent` on.
  Task<Result<std::string_view>> next(uint64_t& sent, uint64_t size) const;

  // Reads `source` to its end, and fails unless that gave exactly the file of `size`.
  Task<Result<>> check(std::function<Task<Result<std::string_view>>()> source, uint64_t size) const;

 private:
  bool matches(uint64_t offset, std::string_view bytes) const;

  std::string block_;
};

// Holds one sandbox at a time, of the default size. Each call checks what comes back.
class Route {
 public:
  virtual ~Route() = default;

  // What the floor is not charged for. Comes before each create().
  virtual Task<Result<>> prepare() = 0;
  virtual Task<Result<>> create() = 0;
  virtual Task<Result<>> destroy() = 0;
  virtual SandboxId id() const = 0;

  // Runs `echo hi` to its exit, and gives the moment of its first output.
  virtual Task<Result<Stopwatch::time_point>> echo() = 0;

  // Runs it to its exit. It must need no quoting in JSON.
  virtual Task<Result<>> shell(std::string script) = 0;

  // Readies a port of the guest for visit(), which gives a new connection for one request to it.
  virtual Task<Result<>> open_port(uint16_t port) = 0;
  virtual Task<Result<http::Client>> visit(uint16_t port) = 0;

  // Both move kGuestFile.
  virtual Task<Result<>> upload(const Payload& payload, uint64_t size) = 0;
  virtual Task<Result<>> download(const Payload& payload, uint64_t size) = 0;
};

// The floor: this process restores the VM and talks to its agent. The guest's clock and entropy are not set.
std::unique_ptr<Route> make_direct_route(node::LocalNode& node, Clock& clock, Path disk);

}  // namespace airlock::bench
