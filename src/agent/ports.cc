#include "agent/ports.h"

#include "agent/client.h"
#include "agent/connection.h"
#include "agent/messages.h"
#include "model/port.h"

namespace airlock::agent {
namespace {

class Borrowed final : public Stream {
 public:
  explicit Borrowed(Stream& stream) : stream_{stream} {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override { return stream_.read_some(buffer); }
  Task<Result<>> write(std::string_view data) override { return stream_.write(data); }

 private:
  Stream& stream_;
};

// A guest must not be able to say that its sandbox is missing, or that the client is at fault.
Failure explain(Error refusal, uint16_t port) {
  if (refusal.code == Code::kNotFound) return port_not_open(port);
  if (refusal.code == Code::kUnsupported) {
    return port_not_open(port,
                         ", unless on loopback alone, which its old agent cannot reach; listen on 0.0.0.0, "
                         "or stop and start the sandbox");
  }
  const bool keeps_code = refusal.code == Code::kExhausted || refusal.code == Code::kTimeout;
  return fail(keeps_code ? refusal.code : Code::kUnavailable, "{}", refusal.message);
}

}  // namespace

Task<Result<>> connect_to_loopback(Stream& agent, Clock& clock, uint16_t port) {
  Connection connection{std::make_unique<Borrowed>(agent), clock};
  wire::Request request;
  request.mutable_connect_port()->set_port(port);
  const Result<> connected = co_await connection.call(std::move(request), read_done, kStepLimit);
  if (!connected) co_return explain(connected.error(), port);
  if (!connection.in_step()) co_return nonsense("a service's bytes before it was told to");
  co_return co_await agent.write(std::string_view{"\0", 1});
}

}  // namespace airlock::agent
