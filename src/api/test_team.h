// The API's rig, with keys of every role, and requests that carry any credential.
#pragma once

#include "api/e2b/wire.h"
#include "api/test_rig.h"

namespace airlock::api {

class TeamTest : public ApiTest {
 protected:
  TeamTest() { agent.emplace(web.loop.executor(), node); }

  // Sends the key as both APIs want it. A reply that is not JSON comes back as one string.
  Reply ask(const std::string& secret, std::string method, std::string target, std::string body = "") {
    const http::Headers headers{
        {"Authorization", "Bearer " + secret}, {"X-API-Key", secret}, {"Content-Type", "application/json"}};
    http::Client client = web.client();
    const http::Response response =
        must(web.run(client.fetch({std::move(method), std::move(target), headers, std::move(body)}, kMiB)));
    const auto document = JsonDocument::parse(response.body);
    return {response.status, response.headers,
            document ? *document : must(JsonDocument::parse(Json{response.body}.text()))};
  }

  static std::string keyed_head(std::string_view method, std::string_view path, const std::string& secret,
                                size_t length = 0) {
    return head(method, path, secret, length) + (secret.empty() ? "" : "X-API-Key: " + secret + "\r\n");
  }

  // For a port of the sandbox, as E2B spells it. `credential` is whole lines.
  static std::string port_head(std::string_view method, std::string_view path, std::string_view id, int port,
                               std::string_view credential) {
    return fmt::format("{} {} HTTP/1.1\r\nHost: a\r\nE2b-Sandbox-Id: {}\r\nE2b-Sandbox-Port: {}\r\n{}",
                       method, path, id, port, credential);
  }

  int status_of(const std::string& whole_head) {
    return std::stoi(http::Peer{web, whole_head + "\r\n"}.read_until("\r\n").substr(9, 3));
  }

  std::string id_of(const std::string& secret) {
    return must(control->keys().authenticate(secret)).id.text();
  }

  void revoke(const std::string& secret) {
    const ApiKey doomed = must(control->keys().authenticate(secret));
    ASSERT_EQ(
        call("DELETE", fmt::format("/v1/tenants/{}/keys/{}", doomed.tenant.name, doomed.id.text())).status,
        200);
  }
};

}  // namespace airlock::api
