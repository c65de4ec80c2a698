// Walks the route tables: nobody gets more than a route declares.
#include <map>
#include <set>

#include "api/e2b/envd/routes.h"
#include "api/e2b/routes.h"
#include "api/ingress/screen.h"
#include "api/native/routes.h"
#include "api/test_team.h"

namespace airlock::api {
namespace {

using enum Role;
using native::Credential;
using testing::AnyOf;
using testing::HasSubstr;
using testing::Not;

// A row of any table.
struct Door {
  std::string name() const { return fmt::format("{} {}", method, path); }

  std::string method;
  std::string path;
  Role role = kMember;
  bool has_body = false;
  bool is_e2b = false;
};

std::vector<Door> doors_for_keys() {
  std::vector<Door> doors;
  for (const native::Route& route : native::make_routes()) {
    if (route.credential != Credential::kApiKey) continue;
    doors.push_back(
        {std::string{route.method}, std::string{route.path}, route.role, route.body || route.raw_body});
  }
  for (const e2b::Route& route : e2b::make_routes()) {
    if (route.is_signed) continue;
    doors.push_back(
        {std::string{route.method}, std::string{route.path}, route.role, route.body.has_value(), true});
  }
  return doors;
}

// The tenant `ours` has one of everything, and each has "private" in its name.
class Routes : public TeamTest {
 protected:
  static constexpr const char* kAnyBody =
      R"({"command":["true"],"signal":9,"path":"a","old_path":"a","new_path":"b","length":1,"data_base64":"",)"
      R"("entries":[],"snapshot_name":"a","port":80,"protocol":"tcp","value":"v"})";

  Routes() {
    for (const Role role : {kReadOnly, kMember, kAdmin}) keys[role] = key_for("ours", role);
    keys[kOperator] = std::exchange(key, keys[kMember]);
    const Reply made =
        ask(key, "POST", "/v2/sandboxes",
            R"({"templateID":"base","metadata":{"a":"private"},"network":{"allowPublicTraffic":false,)"
            R"("allowOut":["a.test"],"denyOut":["0.0.0.0/0"],)"
            R"("rules":{"a.test":[{"transform":{"headers":{"X-Key":"literal-secret"}}}]}}})");
    hex = made["sandboxID"].text();
    sandbox_token = made["envdAccessToken"].text();
    sandbox = e2b::parse_sandbox_id(hex).value().text();
    const Reply command = call("POST", "/v1/sandboxes/" + sandbox + "/commands", R"({"command":["true"]})");
    session = command["session_id"].text();
    token = command["attach"]["token"].text();
    const Reply saved = call("POST", "/v1/sandboxes/" + sandbox + ":checkpoint", R"({"label":"private"})");
    const std::string build = ask(key, "POST", "/v3/templates", R"({"name":"private"})")["buildID"].text();
    EXPECT_EQ(call("PUT", "/v1/secrets/private", R"({"value":"v"})").status, 201);
    EXPECT_EQ(call("PUT", "/v1/uploads/private", "private").status, 200);
    things = {{"sandbox_id", sandbox},
              {"sandbox", hex},
              {"session_id", session},
              {"process_id", session},
              {"operation_id", saved["operation_id"].text()},
              {"snapshot_id", saved["snapshot"]["id"].text()},
              {"build_id", "bld_" + build},
              {"build", build},
              {"tenant", "ours"},
              {"key_id", id_of(key)},
              {"port", "80"},
              {"path...", "a"},
              {"tag", "latest"},
              {"namespace", "ours"}};
    for (const char* name : {"name", "secret", "key", "hash", "node"}) things[name] = "private";
  }

  // A parameter that is new to the tables throws, until this test has something for it.
  std::string path_to(std::string_view pattern) const {
    std::string path{pattern};
    for (size_t open = path.find('{'); open != std::string::npos; open = path.find('{')) {
      const size_t length = path.find('}') - open + 1;
      path.replace(open, length, things.at(path.substr(open + 1, length - 2)));
    }
    return path + (path.ends_with("/files") ? "?path=a" : "");
  }

  static std::string body_for(const Door& door) {
    if (!door.has_body) return "";
    if (door.is_e2b) return R"({"timeout":1,"pausedRetentionSeconds":null,"value":"v"})";
    if (door.path.ends_with(":set_timeout")) return R"({"timeout":"1s"})";
    return door.path.ends_with("{tag}") ? R"({"to":"latest"})" : kAnyBody;
  }

  // Promises a body and holds it back. A server that began to read it would say 100.
  int first_status(std::string_view method, std::string_view pattern, const std::string& secret) {
    return status_of(keyed_head(method, path_to(pattern), secret, 2) + "Expect: 100-continue\r\n");
  }

  // All that its admin can see of the tenant's things, and what the node has been asked to do.
  std::string everything() {
    std::string seen = fmt::format("{} {}", node.launches.size(), node.captures.size());
    for (const char* path : {"/v1/sandboxes", "/v1/snapshots", "/v1/secrets", "/v1/builds", "/v1/templates",
                             "/v1/uploads/private", "/v1/events", "/v1/tenants/ours", "/v1/network-ceiling",
                             "/v1/sandboxes/{sandbox_id}/sessions", "/v1/sandboxes/{sandbox_id}/ports"}) {
      const Reply reply = ask(keys[kAdmin], "GET", path_to(path));
      seen += reply.status == 200 ? reply.document.root().json() : std::to_string(reply.status);
    }
    for (const auto& [role, secret] : keys) seen += id_of(secret);
    return seen;
  }

  std::map<Role, std::string> keys;
  std::map<std::string, std::string> things;
  std::string hex, sandbox_token;
};

TEST_F(Routes, NoCredentialNoWeakerRoleAndNoOtherTenantGetsMoreThanEachDeclares) {
  const std::string before = everything();
  const std::string revoked = key_for("ours");
  must(web.run(control->keys().revoke({"ours"}, must(KeyId::parse(id_of(revoked))))));

  // These make something under a name, which each tenant has for itself.
  const std::set<std::string> own_names{"PUT /v1/secrets/{name}", "PUT /v1/uploads/{key}",
                                        "GET /templates/{name}/files/{hash}"};
  int strangers = 0;
  for (const Door& door : doors_for_keys()) {
    SCOPED_TRACE(door.name());
    for (const std::string& wrong :
         {std::string{}, "alk_" + std::string(64, '0'), revoked, token, sandbox_token}) {
      EXPECT_EQ(first_status(door.method, door.path, wrong), 401);
    }
    for (const auto& [role, secret] : keys) {
      if (role < door.role) EXPECT_EQ(first_status(door.method, door.path, secret), 403) << name_of(role);
    }

    const std::string stranger = key_for(fmt::format("other-{}", ++strangers));
    const Reply reply = ask(stranger, door.method, path_to(door.path), body_for(door));
    const std::string text = reply.document.root().json();
    if (door.role == kOperator) {
      EXPECT_EQ(reply.status, 403);
    } else if (own_names.contains(door.name())) {
      EXPECT_NE(reply["present"].boolean(), true);
      EXPECT_NE(reply["version"].integer(), 2);
    } else if (door.path.contains('{')) {
      EXPECT_EQ(reply.status, 404) << text;
    } else if (!door.path.contains("openapi")) {
      EXPECT_THAT(text,
                  Not(AnyOf(HasSubstr("private"), HasSubstr("ours"), HasSubstr(sandbox), HasSubstr(hex))));
    }
  }

  // The routes that take a token take no key, and no token of another tenant's.
  key = key_for("other");
  const Reply theirs = ask(key, "POST", "/v2/sandboxes", R"({"templateID":"base"})");
  const std::string their_commands = fmt::format(
      "/v1/sandboxes/{}/commands", e2b::parse_sandbox_id(theirs["sandboxID"].text()).value().text());
  const std::string their_token =
      call("POST", their_commands, R"({"command":["true"]})")["attach"]["token"].text();
  for (const native::Route& route : native::make_routes()) {
    if (route.credential == Credential::kApiKey || route.credential == Credential::kNone) continue;
    EXPECT_EQ(first_status("GET", route.path, ""), 401) << route.path;
    EXPECT_EQ(first_status("GET", route.path, keys[kOperator]), 400) << route.path;
    EXPECT_EQ(first_status("GET", route.path, their_token), 403) << route.path;
  }
  for (const e2b::Route& route : e2b::make_routes()) {
    if (route.is_signed)
      EXPECT_EQ(first_status(route.method, route.path, keys[kOperator]), 401) << route.path;
  }
  for (const e2b::envd::Route& route : e2b::envd::routes()) {
    for (const std::string& wrong :
         {std::string{}, keys[kOperator], token, theirs["envdAccessToken"].text()}) {
      EXPECT_EQ(
          status_of(port_head(route.method, route.path, hex, kEnvdPort, "X-Access-Token: " + wrong + "\r\n")),
          401)
          << route.path;
    }
  }

  node.launches.pop_back();  // Theirs.
  EXPECT_EQ(everything(), before);
}

// Otherwise the test above would pass on a server that refused everybody.
TEST_F(Routes, TheRoleThatEachDeclaresIsEnough) {
  things["sandbox_id"] = SandboxId::random().text();
  things["sandbox"] = Uuid::random().hex();
  things["key_id"] = KeyId::random().text();
  for (const Door& door : doors_for_keys()) {
    EXPECT_THAT(first_status(door.method, door.path, keys.at(door.role)), Not(AnyOf(401, 403)))
        << door.name();
  }
}

TEST_F(Routes, AReadOnlyKeyChangesNothingAndIsShownNoCredential) {
  const std::string before = everything();
  for (const Door& door : doors_for_keys()) {
    if (door.role != kReadOnly || door.path.ends_with("lifecycle-events")) continue;
    SCOPED_TRACE(door.name());
    EXPECT_EQ(door.method, "GET");
    if (door.path.ends_with("/usage") || door.path.ends_with("}/metrics"))
      continue;  // They wait for the clock.
    const std::string text = ask(keys[kReadOnly], "GET", path_to(door.path)).document.root().json();
    EXPECT_FALSE(ingress::holds_credential(text)) << text;
    EXPECT_THAT(text, Not(HasSubstr("literal-secret")));
  }
  EXPECT_THAT(ask(keys[kMember], "GET", "/sandboxes/" + hex).document.root().json(),
              testing::AllOf(HasSubstr(sandbox_token), HasSubstr("literal-secret")));
  EXPECT_EQ(everything(), before);
}

TEST(RouteTables, AReadOnlyKeyHasNoWayIntoAGuestAndAMemberNoneToTheRules) {
  for (const Door& door : doors_for_keys()) {
    for (const char* word : {"files", "processes", "sessions", "commands", "uploads", "{sandbox}/logs"}) {
      if (door.path.contains(word)) EXPECT_GE(door.role, kMember) << door.name();
    }
    const bool sets_ceiling = door.path.contains("ceiling") && door.method != "GET";
    if (sets_ceiling || door.path.contains("/keys") || door.path.contains("audit") ||
        door.path == "/metrics") {
      EXPECT_GE(door.role, kAdmin) << door.name();
    }
    if (door.path.contains("quotas") || door.path == "/v1/tenants" || door.path.contains("/nodes"))
      EXPECT_EQ(door.role, kOperator) << door.name();
  }
}

TEST_F(Routes, AnOperatorHasATenantsKeysButNotItsSandboxes) {
  EXPECT_EQ(ask(keys[kOperator], "GET", "/v1/tenants/ours/keys")["data"].items().size(), 3);
  EXPECT_EQ(ask(keys[kOperator], "GET", "/v1/tenants/nobody/keys").status, 404);
  EXPECT_EQ(ask(keys[kOperator], "GET", "/v1/sandboxes/" + sandbox).status, 404);
  EXPECT_EQ(ask(key_for("default", kMember), "GET", "/v1/tenants/ours").status, 404);
}

}  // namespace
}  // namespace airlock::api
