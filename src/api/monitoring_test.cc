// Lifecycle events and metrics.
#include "api/test_team.h"
#include "control/supervisor.h"

namespace airlock::api {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Monitoring : public TeamTest {
 protected:
  std::vector<std::string> events(std::string target) {
    std::vector<std::string> found;
    const Reply page = call("GET", std::move(target));
    for (const JsonView item : page["data"].items()) {
      found.push_back(fmt::format("{} {} {} {}", item["sequence"].json(), item["event_type"].text(),
                                  item["event"]["kind"].text(), item["event"]["state"].text()));
    }
    return found;
  }

  std::string follow(std::string_view path, std::string_view more = "") const {
    return fmt::format("{}Accept: text/event-stream\r\nConnection: close\r\n{}\r\n",
                       keyed_head("GET", path, key), more);
  }

  std::string metrics(const std::string& secret) {
    return ask(secret, "GET", "/metrics").document.root().text();
  }
};

TEST_F(Monitoring, EventsTellASandboxsWholeLifeAndOutlastIt) {
  sandbox = create()["sandbox_id"].text();
  node.end_vm(must(SandboxId::parse(sandbox)), {.message = "killed"});
  web.run_until([&] { return control->sandboxes().fleet().supervisors.begin()->second->is_idle(); });
  call("POST", "/v1/sandboxes/" + sandbox + ":pause");
  call("DELETE", "/v1/sandboxes/" + sandbox);
  create();
  EXPECT_THAT(
      events("/v1/events?sandbox_id=" + sandbox),
      ElementsAre("1 operation.created create_sandbox ", "2 operation.completed create_sandbox running",
                  "3 sandbox.changed  failed", "4 operation.created pause_sandbox ",
                  "5 operation.failed pause_sandbox failed", "6 operation.created delete_sandbox ",
                  "7 operation.completed delete_sandbox deleted"));
  EXPECT_THAT(events("/v1/events?after=7&limit=1"), ElementsAre("8 operation.created create_sandbox "));
  EXPECT_EQ(call("GET", "/v1/events?after=7&limit=1")["next_cursor"].text(), "8");
}

TEST_F(Monitoring, AStreamOfEventsBeginsNowOrWhereItsClientLeftOff) {
  create();
  http::Peer fresh{web, follow("/v1/events")};
  http::Peer resumed{web, follow("/v1/events", "Last-Event-ID: 1\r\n")};
  http::Peer ahead{web, follow("/v1/events?after=1000")};
  for (http::Peer* peer : {&fresh, &resumed, &ahead}) peer->read_until("\r\n\r\n");
  ask(key_for("other"), "POST", "/v1/sandboxes", R"({"template":"base"})");
  sandbox = create()["sandbox_id"].text();
  for (http::Peer* peer : {&fresh, &ahead}) {
    EXPECT_THAT(peer->read_until("id: 4"),
                AllOf(Not(HasSubstr("id: 2")), HasSubstr("id: 3"), HasSubstr(sandbox)));
  }
  EXPECT_THAT(resumed.read_until("id: 4"), AllOf(Not(HasSubstr("id: 1")), HasSubstr("id: 2")));
}

TEST_F(Monitoring, TheStreamOfAnOperationOrASandboxEndsWithIt) {
  node.create_gate.shut();
  const Reply made = create("?wait=0");
  const std::string operation = "/v1/operations/" + made["operation_id"].text() + "/events";
  const std::string path = "/v1/sandboxes/" + made["sandbox_id"].text();
  http::Peer of_operation{web, follow(operation)};
  http::Peer of_sandbox{web, follow(path + "/lifecycle-events")};
  for (http::Peer* peer : {&of_operation, &of_sandbox}) peer->read_until("operation.created");
  node.create_gate.open();
  EXPECT_THAT(of_operation.read_to_end(), HasSubstr("event: operation.completed"));
  EXPECT_THAT(http::Peer(web, follow(operation, "Last-Event-ID: 2\r\n")).read_to_end(),
              Not(HasSubstr("event:")));
  call("DELETE", path);
  EXPECT_THAT(of_sandbox.read_to_end(), HasSubstr(R"("state":"deleted")"));
  EXPECT_EQ(events(operation).size(), 2);
}

TEST_F(Monitoring, EachStepOfAnOperationIsTimed) {
  sandbox = create()["sandbox_id"].text();
  node.capture_gate.shut();
  call("POST", "/v1/sandboxes/" + sandbox + ":suspend?wait=0");
  web.run_until([&] { return node.capture_gate.waiting() == 1; });
  call("POST", "/v1/sandboxes/" + sandbox + ":wake?wait=0");
  web.advance(3s);
  node.capture_gate.open();
  call("POST", "/v1/sandboxes/" + sandbox + ":wake");

  const std::string text = metrics(key);
  for (const char* line :
       {R"(airlock_lifecycle_step_duration_seconds_sum{kind="suspend",step="perform"} 3)",
        R"(airlock_lifecycle_step_duration_seconds_sum{kind="suspend",step="queue"} 0)",
        R"(airlock_lifecycle_step_duration_seconds_sum{kind="wake",step="queue"} 3)",
        R"(airlock_lifecycle_step_duration_seconds_count{kind="wake",step="admit"} 1)",
        R"(airlock_operation_duration_seconds_bucket{kind="suspend",outcome="succeeded",le="2.5"} 0)",
        R"(airlock_operation_duration_seconds_bucket{kind="suspend",outcome="succeeded",le="5"} 1)",
        R"(airlock_request_duration_seconds_count{action="wakeSandbox"} 2)",
        R"(airlock_requests_total{status="202",tenant="default"} 4)",
        R"(airlock_sandboxes{state="running",tenant="default"} 1)"}) {
    EXPECT_THAT(text, HasSubstr(std::string{line} + '\n'));
  }
}

TEST_F(Monitoring, AnAdminWhoIsNoOperatorGetsOnlyItsTenantsMetrics) {
  const std::string admin = key_for("ours");
  const std::string id = ask(admin, "POST", "/v1/sandboxes", R"({"template":"base"})")["sandbox_id"].text();
  sandbox = create()["sandbox_id"].text();
  EXPECT_THAT(metrics(key), AllOf(HasSubstr(id), HasSubstr(sandbox), HasSubstr("airlock_capacity_bytes")));
  EXPECT_THAT(metrics(admin),
              AllOf(HasSubstr(id), Not(HasSubstr("default")), Not(HasSubstr("airlock_capacity_bytes"))));
}

TEST_F(Monitoring, AForkAndACopyOfASnapshotNameTheirParent) {
  sandbox = create()["sandbox_id"].text();
  const std::string path = "/v1/sandboxes/" + sandbox;
  const std::string child =
      call("POST", path + ":fork")["operation"]["result"]["results"].items().at(0)["sandbox_id"].text();
  const std::string snapshot = call("POST", path + ":checkpoint")["snapshot"]["id"].text();
  const Reply copy = call("POST", "/v1/sandboxes", Json::object({{"snapshot", snapshot}}).text());
  call("POST", "/v1/sandboxes/" + child + ":suspend");
  EXPECT_EQ(call("GET", "/v1/sandboxes/" + child)["parent"]["sandbox_id"].text(), sandbox);
  EXPECT_EQ(copy["sandbox"]["parent"]["snapshot_id"].text(), snapshot);
  EXPECT_FALSE(call("GET", path)["parent"]);
}

}  // namespace
}  // namespace airlock::api
