// One HTTP connection to the server under test.
#pragma once

#include "bench/floor/route.h"
#include "http/client.h"

namespace airlock::bench {

// The string or number at a JSON pointer, as text, or nothing.
std::string text_at(std::string_view json, std::string_view pointer);

class ApiClient {
 public:
  static Result<ApiClient> make(Clock& clock, std::string_view url, std::string key);

  // Keeps its connection, as an SDK does, unless the server may be about to close it as idle.
  Task<Result<>> connect();

  // These fail unless the operation has succeeded. `act` gives the whole reply.
  Task<Result<SandboxId>> create(std::optional<Resources> size = std::nullopt);
  Task<Result<std::string>> act(SandboxId sandbox, std::string action);
  Task<Result<>> destroy(SandboxId sandbox);
  Task<Result<>> remove_snapshot(std::string id);

  // Both run a command to its exit, and give the moment of its first output. `script` is put into JSON as it
  // is.
  Task<Result<Stopwatch::time_point>> echo(SandboxId sandbox);
  Task<Result<Stopwatch::time_point>> shell(SandboxId sandbox, std::string script);

  // Both move kGuestFile.
  Task<Result<>> upload(SandboxId sandbox, const Payload& payload, uint64_t size);
  Task<Result<>> download(SandboxId sandbox, const Payload& payload, uint64_t size);

  // Makes it public; and gives a connection of its own, whose requests carry that port's host name.
  Task<Result<>> open_port(SandboxId sandbox, uint16_t port);
  Task<Result<http::Client>> visit(SandboxId sandbox, uint16_t port);

  Task<Result<std::string>> isolation();

 private:
  ApiClient(Clock& clock, http::Endpoint server, std::string key)
      : clock_{clock}, server_{std::move(server)}, key_{std::move(key)} {}

  http::ClientRequest request(std::string method, std::string target, std::string json = "") const;
  Task<Result<>> expect_success(int status);
  Task<Result<>> begin(http::ClientRequest message);
  Task<Result<std::string>> call(http::ClientRequest message);
  Task<Result<std::string>> operate(std::string method, std::string target, std::string json = "");
  Task<Result<Stopwatch::time_point>> say_hi(SandboxId sandbox, std::string argv);

  Clock& clock_;
  http::Endpoint server_;
  std::string key_;
  std::optional<http::Client> client_;
  Stopwatch::time_point used_at_;
};

// The subject: the server's unpooled sandboxes.
std::unique_ptr<Route> make_api_route(ApiClient& api);

}  // namespace airlock::bench
