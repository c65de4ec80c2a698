// Finds the server, and calls its /v1 API.
#pragma once

#include "cli/client/commands.h"
#include "cli/client/replies.h"
#include "http/client.h"
#include "http/tls.h"
#include "http/url.h"

namespace airlock::cli {

// More roots for the server that AIRLOCK_URL names.
inline constexpr const char* kCaFileVariable = "AIRLOCK_CA_FILE";

struct Remote {
  Task<Result<http::Client>> connect(Clock& clock, Duration patience) const;

  http::Url url;
  std::string key;
  std::optional<http::TlsClient> tls{};
  http::Url public_url{};         // For other clients,
  std::optional<Path> ca_file{};  // and what they must be made to trust.
};

// The data directory whose server the commands use, or nothing if AIRLOCK_URL names the server.
std::optional<Path> chosen_data_dir(const DataDirFlag& flag);

// With no server running, the error says how to start one.
Result<Remote> find_remote(const DataDirFlag& flag);

class ApiClient {
 public:
  ApiClient(Clock& clock, Remote remote) : clock_{clock}, remote_{std::move(remote)} {}

  Clock& clock() const { return clock_; }

  // A reply other than 2xx becomes an error with the server's message and details.
  Task<Result<json::value>> call(std::string method, std::string target, json::value body = nullptr);

  // The head of a 2xx reply has been read from the connection that these give. Hand it back with `keep`.
  Task<Result<http::Client>> open(std::string method, std::string target, json::value body = nullptr,
                                  std::string accept = "*/*");
  void keep(http::Client client);

  Task<Result<bool>> exists(std::string target);  // Asks with HEAD.
  Task<Result<>> upload(std::string target, std::optional<uint64_t> length, http::Client::Source source);
  Task<Result<std::unique_ptr<http::WebSocket>>> attach(std::string session_id, std::string token);

 private:
  Task<Result<http::Client>> connect();
  Task<Result<>> check(http::Client& client, int status);
  Error refusal(int status, std::string_view body) const;
  http::ClientRequest request(std::string method, std::string_view target) const;

  Clock& clock_;
  Remote remote_;
  std::optional<http::Client> spare_;
  Time spare_since_;
};

// Every page of a list.
Task<Result<json::array>> list_all(ApiClient& api, std::string path, std::vector<http::Field> filters = {});

// Runs `command` on a new event loop, against the server that `flag` and the environment choose.
Result<int> with_api(const DataDirFlag& flag, const std::function<Task<Result<int>>(ApiClient&)>& command);

}  // namespace airlock::cli
