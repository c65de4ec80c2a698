// The API on a real HTTP server and a real control plane, above a node without VMs.
#pragma once

#include "api/api.h"
#include "api/json.h"
#include "control/test_node.h"
#include "http/test_rig.h"
#include "session/test_agent.h"

namespace airlock::api {

struct Reply {
  JsonView operator[](std::string_view key) const { return document.root()[key]; }

  int status = 0;
  http::Headers headers;
  JsonDocument document;
};

class ApiTest : public testing::Test {
 protected:
  ApiTest() {
    control = must(web.run(control::Control::start(
        node, web.clock,
        {.database = folder / "db", .admission = {.wait = 0s}, .master_key = std::string(32, 'k')})));
    key = key_for("default");
    sessions.emplace(web.loop.executor(), *control, web.clock);
    api.emplace(web.loop.executor(), *control, *sessions, web.clock, workers);
  }

  void TearDown() override {
    web.loop.run(web.server->stop());
    web.loop.run(api->shut_down());
    web.loop.run(sessions->shut_down());
    if (agent) web.loop.run(agent->hang_up());
    EXPECT_TRUE(web.run(control->shut_down()));
  }

  // Its name is that of its role. The tenant is made if need be.
  std::string key_for(std::string name, Role role = Role::kAdmin) {
    const TenantId tenant{std::move(name)};
    if (!control->tenants().exists(tenant)) must(web.run(control->tenants().create(tenant, {})));
    return must(web.run(control->keys().create(tenant, {.name = std::string{name_of(role)}, .role = role})))
        .secret;
  }

  KeyId key_id() const { return must(control->keys().authenticate(key)).id; }

  Reply call(std::string method, std::string target, std::string body = "") {
    const http::Headers headers{{"Authorization", "Bearer " + key}, {"Content-Type", "application/json"}};
    http::Client client = web.client();
    const http::Response response =
        must(web.run(client.fetch({std::move(method), std::move(target), headers, std::move(body)}, kMiB)));
    return {response.status, response.headers,
            must(JsonDocument::parse(response.status == 204 ? "null" : response.body))};
  }

  Reply create(std::string_view query = "") {
    return call("POST", fmt::format("/v1/sandboxes{}", query), R"({"template":"base"})");
  }

  // Makes a sandbox and a command in it, for path_of and `token`.
  void make_session() {
    sandbox = create()["sandbox_id"].text();
    const Reply command = call("POST", "/v1/sandboxes/" + sandbox + "/commands", R"({"command":["true"]})");
    session = command["session_id"].text();
    token = command["attach"]["token"].text();
  }

  std::string path_of(std::string_view pattern) const {
    std::string path{pattern};
    for (size_t open = path.find('{'); open != std::string::npos; open = path.find('{')) {
      const size_t length = path.find('}') - open + 1;
      const std::string name = path.substr(open, length);
      path.replace(open, length, name == "{port}" ? "80" : name == "{sandbox_id}" ? sandbox : session);
    }
    return path;
  }

  static std::string head(std::string_view method, std::string_view path, std::string_view bearer,
                          size_t length) {
    return fmt::format(
        "{} {} HTTP/1.1\r\nHost: a\r\n{}Content-Type: application/json\r\nContent-Length: {}\r\n", method,
        path, bearer.empty() ? "" : fmt::format("Authorization: Bearer {}\r\n", bearer), length);
  }

  // Promises a body and holds it back. A server that began to read it would say "100 Continue".
  std::string first_answer(std::string_view method, std::string_view path, std::string_view bearer) {
    return http::Peer{web, head(method, path, bearer, 2) + "Expect: 100-continue\r\n\r\n"}
        .read_until("\r\n")
        .substr(9, 3);
  }

  http::Client::Upgrade open_anonymous_socket() {
    http::Client client = web.client();
    return must(web.run(client.upgrade("/v1/sessions/" + session + "/attach", {}, kMiB)));
  }

  std::string next_frame(http::WebSocket& socket) { return must(web.run(socket.receive())).value().data; }

  // To a new command, which a FakeAgent has started.
  std::unique_ptr<http::WebSocket> attach() {
    agent.emplace(web.loop.executor(), node);
    make_session();
    http::Client client = web.client();
    const http::Headers headers{{"Authorization", "Bearer " + token}};
    auto socket = must(web.run(client.upgrade("/v1/sessions/" + session + "/attach", headers, kMiB))).socket;
    while (!next_frame(*socket).contains("process_started")) {
    }
    return socket;
  }

  void type(http::WebSocket& socket) {
    must(web.run(socket.send({R"({"type":"input","data_base64":"aGkK"})"})));
  }

  // The guest gives `replies` times "done" on each connection, and then says nothing.
  void use_mute_guest(int replies) {
    node.on_dial = [this, replies](SandboxId) -> Result<std::unique_ptr<Stream>> {
      TRY(auto ends, make_socket_pair(SOCK_STREAM));
      wire::Reply done;
      done.mutable_done();
      std::string bytes;
      for (int i = 0; i < replies; ++i) TRY(wire::append_frame(bytes, done));
      TRY(write_all(ends.first, bytes));
      mute_ends.push_back(std::move(ends.first));
      return make_stream(web.loop.executor(), std::move(ends.second));
    };
  }

  std::string post(std::string_view verb, const std::string& body) const {
    return head("POST", path_of("/v1/sandboxes/{sandbox_id}/files:") + std::string{verb}, key, body.size()) +
           "Connection: close\r\n\r\n" + body;
  }

  void let_the_server_work() { EXPECT_EQ(call("GET", "/v1/sandboxes").status, 200); }

  std::vector<Fd> mute_ends;
  http::Rig web{
      {.handle = [this](http::Exchange& exchange) { return api->handle(exchange); }, .refuse = Api::refuse}};
  TempDir folder;
  control::FakeNode node;
  std::optional<session::FakeAgent> agent;
  Workers workers{1};
  std::unique_ptr<control::Control> control;
  std::optional<session::Sessions> sessions;
  std::optional<Api> api;
  std::string key, sandbox, session, token;
};

}  // namespace airlock::api
