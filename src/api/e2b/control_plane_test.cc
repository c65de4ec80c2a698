#include <rapidcheck.h>

#include "api/e2b/requests.h"
#include "api/e2b/routes.h"
#include "api/test_rig.h"
#include "http/url.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class E2bTest : public ApiTest {
 protected:
  Reply ask(std::string method, std::string target, std::string body = "", http::Headers headers = {}) {
    headers.add("X-API-KEY", key);
    http::Client client = web.client();
    const http::Response response =
        must(web.run(client.fetch({std::move(method), std::move(target), headers, std::move(body)}, kMiB)));
    return {response.status, response.headers,
            must(JsonDocument::parse(response.status == 204 ? "null" : response.body))};
  }

  Reply try_create(std::string_view members, std::string_view route = "/v2/sandboxes") {
    const std::string_view comma = members.empty() ? "" : ",";
    return ask("POST", std::string{route}, fmt::format(R"({{"templateID":"base"{}{}}})", comma, members));
  }

  // Its path. No two are made at the same moment.
  std::string make(std::string_view members = "", std::string_view route = "/v2/sandboxes") {
    web.clock.advance(1ms);
    const Reply reply = try_create(members, route);
    EXPECT_EQ(reply.status, 201) << reply.document.root().json();
    return "/sandboxes/" + reply["sandboxID"].text();
  }

  Duration life_left(const std::string& path) {
    return parse_time(ask("GET", path)["endAt"].text()).value() - web.clock.now();
  }

  std::vector<std::string> list(std::string_view query) {
    std::vector<std::string> paths;
    for (std::string token; true;) {
      const Reply page = ask("GET", fmt::format("/v2/sandboxes?limit=1&nextToken={}&{}", token, query));
      for (const JsonView item : page.document.root().items())
        paths.push_back("/sandboxes/" + item["sandboxID"].text());
      token = page.headers.get("X-Next-Token").value_or("");
      if (token.empty()) return paths;
    }
  }

  std::string take_snapshot(const std::string& path, std::string body) {
    web.clock.advance(1ms);
    return ask("POST", path + "/snapshots", std::move(body))["snapshotID"].text();
  }

  static SandboxId id_of(const std::string& path) { return {Uuid::parse_hex(path.substr(11)).value()}; }

  // The route's path, for this sandbox, and a body that any route takes.
  static std::string fill(std::string_view pattern, const std::string& path) {
    std::string filled{pattern};
    if (const size_t at = filled.find("/sandboxes/{sandbox}"); at != std::string::npos)
      filled.replace(at, 20, path);
    std::erase_if(filled, [](char c) { return c == '{' || c == '}'; });
    return filled;
  }
  static constexpr const char* kAnyBody = R"({"timeout":1,"pausedRetentionSeconds":null})";
};

TEST_F(E2bTest, EveryRouteChecksTheKeyBeforeItReadsTheBody) {
  const std::string path = make();
  for (const Route& route : make_routes()) {
    for (const std::string_view header : {"", "X-API-Key: e2b_00\r\n"}) {
      const std::string request = head(route.method, fill(route.path, path), key, 2) + std::string{header};
      EXPECT_THAT(http::Peer(web, request + "Expect: 100-continue\r\n\r\n").read_until("\r\n"),
                  HasSubstr(" 401 "))
          << route.path;
    }
  }
}

TEST_F(E2bTest, AnotherTenantsSandboxLooksLikeAMissingOne) {
  const std::string path = make();
  const std::string snapshot = take_snapshot(path, "{}");
  take_snapshot(path, R"({"name":"saved"})");
  const std::string missing = "/sandboxes/" + Uuid::random().hex();
  key = key_for("other");
  for (const Route& route : make_routes()) {
    if (!route.path.contains("{sandbox}")) continue;
    const auto answer = [&](const std::string& target) {
      const Reply reply =
          ask(std::string{route.method}, fill(route.path, target), route.body ? kAnyBody : "");
      std::string text = reply.document.root().json();
      return fmt::format("{} {}", reply.status, text.erase(text.find(target.substr(11)), 32));
    };
    EXPECT_THAT(answer(path), testing::AllOf(testing::StartsWith("404"), answer(missing))) << route.path;
  }
  EXPECT_THAT(list(""), IsEmpty());
  EXPECT_EQ(ask("GET", "/snapshots").document.root().json(), "[]");
  EXPECT_EQ(ask("GET", "/sandboxes/metrics?sandbox_ids=" + path.substr(11))["sandboxes"].json(), "{}");
  for (const std::string& name : {snapshot, std::string{"saved"}}) {
    EXPECT_EQ(ask("POST", "/sandboxes", Json::object({{"templateID", name}}).text()).status, 404);
    EXPECT_EQ(ask("DELETE", "/templates/" + name).status, 404);
  }
}

TEST_F(E2bTest, EachGenerationOfRoutesHasItsOwnUsualLife) {
  EXPECT_EQ(life_left(make("", "/sandboxes")), 15s);
  EXPECT_EQ(life_left(make()), 300s);
}

TEST_F(E2bTest, ATimeoutMovesTheEndEitherWayAndAConnectOnlyLater) {
  const std::string path = make();
  EXPECT_EQ(ask("POST", path + "/timeout", R"({"timeout":100})").status, 204);
  EXPECT_EQ(ask("POST", path + "/connect", R"({"timeout":99})").status, 200);
  EXPECT_EQ(life_left(path), 100s);
  EXPECT_EQ(ask("POST", "/v2" + path + "/connect").status, 200);
  EXPECT_EQ(life_left(path), 300s);
}

TEST_F(E2bTest, AConnectResumesWithTheSameTokensAndTheLifeThatItAsksFor) {
  const std::string path = make(R"("network":{"allowPublicTraffic":false})");
  const Reply before = ask("POST", path + "/connect");
  EXPECT_NE(before["envdAccessToken"].text(), before["trafficAccessToken"].text());
  for (const bool memory : {true, false}) {
    node.guest(id_of(path)) = {.disk = 1, .memory = 2};
    EXPECT_EQ(ask("POST", path + "/pause", Json::object({{"memory", memory}}).text()).status, 204);
    EXPECT_EQ(ask("POST", path + "/pause")["code"].integer(), 409);
    EXPECT_EQ(ask("POST", path + "/fork").status, 409);
    EXPECT_EQ(ask("GET", path)["pauseMode"].text(), memory ? "full" : "filesystem");
    web.clock.advance(1s);
    const Reply after = ask("POST", path + "/connect", R"({"timeout":20})");
    EXPECT_EQ(after.status, 201);
    EXPECT_EQ(after.document.root().json(), before.document.root().json());
    EXPECT_EQ(life_left(path), 20s);
    EXPECT_EQ(node.guest(id_of(path)).memory == 2, memory);
  }
}

TEST_F(E2bTest, AnEndThatIsSetDuringAWakeOutlastsIt) {
  for (const char* route : {"/timeout", "/connect"}) {
    const std::string path = make();
    ask("POST", path + "/pause");
    node.create_gate.shut();
    must(web.run(
        control->sandboxes().submit(default_tenant(), id_of(path), {.kind = OperationKind::kWake}, {})));
    const std::string body = R"({"timeout":3600})";
    http::Peer client{web, fmt::format("{}X-API-Key: {}\r\n\r\n{}",
                                       head("POST", path + route, "", body.size()), key, body)};
    for (int i = 0; i < 5; ++i) let_the_server_work();
    web.clock.advance(1s);
    node.create_gate.open();
    EXPECT_THAT(client.read_until("\r\n"), HasSubstr(" 20"));
    EXPECT_EQ(life_left(path), 3600s) << route;
  }
}

TEST_F(E2bTest, AnUpdateOfTheNetworkThatWouldChangeIngressIsRefused) {
  const std::string path = make(R"("allow_internet_access":false)") + "/network";
  for (const char* body : {R"({"allowPublicTraffic":false})", R"({"exposeLocalhostPorts":false})",
                           R"({"maskRequestHost":"a"})", R"({"httpsPorts":[443]})"}) {
    EXPECT_EQ(ask("PUT", path, body).status, 400) << body;
  }
  EXPECT_EQ(ask("PUT", path, R"({"allowPublicTraffic":true})").status, 204);
}

TEST_F(E2bTest, AConnectWithoutMemoryNeverRestoresIt) {
  const std::string path = make();
  node.guest(id_of(path)) = {.disk = 1, .memory = 2};
  ask("POST", path + "/pause");
  EXPECT_EQ(ask("POST", path + "/connect", R"({"memory":false})").status, 201);
  EXPECT_EQ(node.guest(id_of(path)).disk, 1);
  EXPECT_NE(node.guest(id_of(path)).memory, 2);
}

TEST_F(E2bTest, AnotherSizeIsRefusedOnlyByAConnectThatWouldResume) {
  const std::string path = make(R"("cpuCount":1)");
  EXPECT_EQ(ask("POST", path + "/connect", R"({"cpuCount":2})")["cpuCount"].integer(), 1);
  ask("POST", path + "/pause");
  EXPECT_EQ(ask("POST", path + "/connect", R"({"cpuCount":2})")["error_code"].text(), "not_supported");
  EXPECT_EQ(ask("POST", path + "/connect", R"({"cpuCount":1})").status, 201);
}

TEST_F(E2bTest, ANewRetentionCountsFromWhenItIsSet) {
  const std::string path = make(R"("pausedRetentionSeconds":7200)");
  ask("POST", path + "/pause");
  web.clock.advance(1min);
  EXPECT_EQ(ask("PUT", path + "/paused-retention", R"({"pausedRetentionSeconds":3600})").status, 204);
  EXPECT_EQ(ask("GET", path)["expiresAt"].text(), format_time(web.clock.now() + 1h));
}

TEST_F(E2bTest, APauseThatFailsIsNotTakenForOneThatWasDone) {
  const std::string path = make();
  node.errors["capture"] = {.code = Code::kNoSpace, .message = "the disk is full"};
  const Reply reply = ask("POST", path + "/pause");
  EXPECT_EQ(reply.status, 503);
  EXPECT_THAT(reply["message"].text(), HasSubstr("the disk is full"));
  EXPECT_EQ(ask("GET", path)["state"].text(), "running");
  node.errors.clear();
}

TEST_F(E2bTest, AStrictPauseIsRefusedUnlessTheAgentAnswers) {
  const std::string path = make();
  use_mute_guest(1);
  EXPECT_EQ(ask("POST", path + "/pause", R"({"requireHealthyGuest":true})").status, 503);
  EXPECT_EQ(ask("POST", path + "/pause").status, 204);
}

TEST_F(E2bTest, ACreateThatFailsIsNotWorthRepeatingAndLeavesNothing) {
  node.errors["create"] = {.code = Code::kUnavailable, .message = "the VM did not start"};
  EXPECT_EQ(try_create("").status, 500);
  web.loop.run(control->sandboxes().wait_until_idle());
  EXPECT_THAT(call("GET", "/v1/sandboxes")["data"].items(), IsEmpty());
}

TEST_F(E2bTest, ARepeatedCreateGivesTheSameSandbox) {
  const auto create = [&](std::string body) {
    return ask("POST", "/v2/sandboxes", body, {{"Idempotency-Key", "a"}});
  };
  const std::string id = create(R"({"templateID":"base"})")["sandboxID"].text();
  EXPECT_EQ(create(R"({ "templateID": "base" })")["sandboxID"].text(), id);
  EXPECT_EQ(create(R"({"templateID":"base","timeout":5})")["error_code"].text(),
            "idempotency_request_mismatch");
  ask("DELETE", "/sandboxes/" + id);
  EXPECT_EQ(create(R"({"templateID":"base"})").status, 422);
}

TEST_F(E2bTest, WhatCannotBeDoneIsRefusedByNameAndMakesNothing) {
  for (const auto& [members, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"("mcp":{})", "mcp is not supported"},
           {R"("iam":{"tokens":{"a":{}}})", "iam is not supported"},
           {R"("volumeMounts":[{"name":"a","path":"/a"}])", "volumeMounts is not supported"},
           {R"("network":{"exposeLocalhostPorts":false})", "exposeLocalhostPorts"},
           {R"("network":{"httpsPorts":[49983]})", "network.httpsPorts"},
           {R"("network":{"maskRequestHost":"a\r\nX: y"})", "network.maskRequestHost"},
           {R"("network":{"allowPublicTraffic":"false"})", "network.allowPublicTraffic"},
           {R"("allow_internet_access":false,"allow_internet_access":true)", "twice"},
           {R"("autoPauseMemory":false)", "needs autoPause"},
           {R"("autoPause":true,"autoPauseMemory":false,"autoResume":{"enabled":true})", "autoResume"},
           {R"("timeout":-1)", "timeout"}}) {
    const Reply reply = try_create(members);
    EXPECT_EQ(reply["code"].integer(), 400) << members;
    EXPECT_THAT(reply["message"].text(), HasSubstr(words));
  }
  for (const char* route : {"/volumes", "/volumecontent/a/file"}) {
    EXPECT_THAT(ask("POST", route)["message"].text(), HasSubstr("is not supported"));
  }
  EXPECT_THAT(list(""), IsEmpty());
  make(R"("mcp":null,"iam":{"tokens":{}},"volumeMounts":[],"secure":false,"unheardOf":1)");
}

TEST_F(E2bTest, ABodyMayBe256KiBAndNoMore) {
  std::string body = R"({"templateID":"base"})";
  body.resize(256 * kKiB, ' ');
  EXPECT_EQ(ask("POST", "/sandboxes", body).status, 201);
  EXPECT_EQ(ask("POST", "/sandboxes", body + ' ').status, 413);
}

TEST_F(E2bTest, ListsAreFilteredBeforeTheyArePaged) {
  const std::string first = make(R"("metadata":{"a b":"c&d"})");
  const std::string second = make();
  const std::string since = http::escape(format_time(web.clock.now()));
  const std::string third = make();
  ask("POST", second + "/pause");
  EXPECT_THAT(list(""), ElementsAre(third, second, first));
  EXPECT_THAT(list("order=asc&state=paused%2Crunning&template=base"), ElementsAre(first, second, third));
  EXPECT_THAT(list("state=running"), ElementsAre(third, first));
  EXPECT_THAT(list("startedAfter=" + since), ElementsAre(third, second));
  EXPECT_THAT(list("metadata=a%252520b%3Dc%252526d"), ElementsAre(first));
  EXPECT_THAT(list("template=other"), IsEmpty());
  const Reply paused = ask("GET", "/v2/sandboxes?state=paused&limit=1");
  EXPECT_THAT(paused.document.root().items(), SizeIs(1));
  EXPECT_FALSE(paused.headers.get("X-Next-Token"));
}

TEST_F(E2bTest, ANameMeansItsNewestSnapshotAndDeletingItTakesThemAll) {
  const std::string path = make();
  for (const int disk : {1, 2}) {
    node.guest(id_of(path)) = {.disk = disk, .memory = 9};
    EXPECT_EQ(take_snapshot(path, R"({"name":"team/Saved","memory":false})"), "saved:default");
  }
  EXPECT_EQ(take_snapshot(path, R"({"name":"saved-too"})"), "saved-too:default");
  const Reply all = ask("GET", "/snapshots?name=saved");
  ASSERT_THAT(all.document.root().items(), SizeIs(2));
  EXPECT_EQ(all.document.root().items()[1]["names"].json(), "[]");

  const Reply made = ask("POST", "/sandboxes", R"({"templateID":"saved"})");
  EXPECT_EQ(node.guest(id_of("/sandboxes/" + made["sandboxID"].text())).disk, 2);
  EXPECT_NE(node.guest(id_of("/sandboxes/" + made["sandboxID"].text())).memory, 9);
  EXPECT_EQ(ask("DELETE", "/templates/team/saved:default").status, 204);
  EXPECT_THAT(ask("GET", "/snapshots").document.root().items(), SizeIs(1));
  EXPECT_EQ(ask("POST", path + "/snapshots", R"({"name":"base:v2"})").status, 400);
}

TEST_F(E2bTest, SnapshotsCanBeListedById) {
  const std::string path = make();
  const std::string id = take_snapshot(path, "{}");
  take_snapshot(path, "{}");
  const auto listed = [&](const std::string& query) {
    return ask("GET", "/snapshots?name=" + query).document.root().json();
  };
  EXPECT_EQ(listed(id), fmt::format(R"([{{"snapshotID":"{}","names":[]}}])", id));
  EXPECT_EQ(listed(id + "&sandboxID=" + path.substr(11)), listed(id));
  EXPECT_EQ(listed(id + "&sandboxID=" + Uuid::random().hex()), "[]");
  key = key_for("other");
  EXPECT_EQ(listed(id), "[]");
}

TEST_F(E2bTest, ASecretComesWithItsPlaceholderForAKeyThatMayWrite) {
  const std::string placeholder = "${e2b.secrets.a}";
  EXPECT_EQ(ask("POST", "/secrets", R"({"name":"A","value":"v"})")["placeholder"].text(), placeholder);
  EXPECT_EQ(ask("GET", "/secrets/a")["placeholder"].text(), placeholder);
  EXPECT_THAT(ask("GET", "/secrets").document.root().json(), HasSubstr(placeholder));
  EXPECT_FALSE(ask("GET", "/secrets/a?includePlaceholder=false")["placeholder"]);
  key = key_for("default", Role::kReadOnly);
  const Reply read = ask("GET", "/secrets/a");
  EXPECT_FALSE(read["placeholder"]);
  EXPECT_EQ(read["randomizedPlaceholder"].boolean(), false);
}

TEST_F(E2bTest, ASecretIsCreatedOnceAndUpdatedOnlyIfItExists) {
  EXPECT_EQ(ask("POST", "/secrets/a", R"({"value":"v"})").status, 404);
  EXPECT_EQ(ask("POST", "/secrets", R"({"name":"A","value":"v"})").status, 201);
  EXPECT_EQ(ask("POST", "/secrets", R"({"name":"a","value":"w"})").status, 409);
  EXPECT_EQ(ask("GET", "/secrets/A")["currentVersion"].integer(), 1);
}

TEST_F(E2bTest, ARuleMayNameASecretInTheCapitalsThatItWasCreatedWith) {
  ask("POST", "/secrets", R"({"name":"API_KEY","value":"v"})");
  const std::string path = make(
      R"("network":{"rules":{"a.test":[{"transform":{"headers":{"X-Key":"${e2b.secrets.API_KEY}"}}}]}})");
  EXPECT_THAT(ask("GET", path)["network"].json(), HasSubstr("${e2b.secrets.api_key}"));
  EXPECT_EQ(ask("DELETE", "/secrets/API_KEY").status, 409);
}

TEST(E2bFilter, AnyMetadataSurvivesTheThreeEscapesOfAClient) {
  EXPECT_TRUE(rc::check([](std::map<std::string, std::string> pairs) {
    std::erase_if(pairs, [](const auto& pair) { return (pair.first + pair.second).contains('\0'); });
    std::vector<http::Field> escaped;
    escaped.reserve(pairs.size());
    for (const auto& [key, value] : pairs) escaped.push_back({http::escape(key), http::escape(value)});
    const std::string inner = http::format_query(escaped).erase(0, 1);
    const auto request = http::parse_target("/" + http::format_query({{"metadata", inner}}));
    RC_ASSERT(read_filter(request.value()).value().metadata == pairs);
  }));
}

TEST(E2bFilter, ATemplatesTagIsSpelledAsItsSandboxesHaveIt) {
  const auto wanted = [](const std::string& name) {
    return must(read_filter(http::parse_target("/?template=" + name).value())).template_ref;
  };
  EXPECT_EQ(wanted("web"), "web:*");
  EXPECT_EQ(wanted("web:default"), "web");
  EXPECT_EQ(wanted("web:latest"), "web:default");
}

TEST_F(E2bTest, AnUploadsUrlOpensThatUploadAloneAndForAnHour) {
  const auto put = [&](std::string target) {
    http::Client client = web.client();
    return must(web.run(client.fetch({.method = "PUT", .target = std::move(target), .body = "tar"}, kMiB)))
        .status;
  };
  const auto changed = [](std::string text, std::string_view from, std::string_view to) {
    return text.replace(text.find(from), from.size(), to);
  };
  const Reply link = ask("GET", "/templates/web/files/abc");
  const std::string url = link["url"].text();
  const std::string target = url.substr(url.find("/v3/"));
  EXPECT_EQ(link["present"].boolean(), false);

  EXPECT_EQ(put(changed(target, "/abc?", "/abd?")), 401);
  EXPECT_EQ(put(changed(target, "tenant=", "tenant=61")), 401);
  EXPECT_EQ(put(changed(target, "expires=", "expires=9")), 401);
  EXPECT_EQ(put(target.substr(0, target.find("&signature"))), 401);
  EXPECT_EQ(ask("GET", "/templates/web/files/abc")["present"].boolean(), false);

  web.clock.advance(1h);
  EXPECT_EQ(put(target), 200);
  EXPECT_EQ(ask("GET", "/templates/web/files/abc")["present"].boolean(), true);
  web.clock.advance(1s);
  EXPECT_EQ(put(target), 401);
}

TEST_F(E2bTest, ABuildBelongsToItsTemplateAndWaitsForItsRecipe) {
  const std::string build = ask("POST", "/v3/templates", R"({"name":"web"})")["buildID"].text();
  EXPECT_EQ(ask("GET", fmt::format("/templates/web/builds/{}/status", build))["status"].text(), "waiting");
  EXPECT_EQ(ask("GET", fmt::format("/templates/other/builds/{}/status", build)).status, 404);
  EXPECT_EQ(ask("POST", "/v2/templates/web/builds/" + build, R"({"fromTemplate":"missing"})").status, 404);
  EXPECT_EQ(ask("POST", "/sandboxes", R"({"templateID":"web"})").status, 404);
  EXPECT_EQ(ask("PATCH", "/v2/templates/web", R"({"public":true})")["error_code"].text(), "not_supported");
  EXPECT_EQ(ask("POST", "/v3/templates", R"({"name":"base"})").status, 400);
  EXPECT_EQ(ask("DELETE", "/templates/web").status, 204);
  EXPECT_EQ(ask("DELETE", "/templates/web").status, 404);
}

}  // namespace
}  // namespace airlock::api::e2b
