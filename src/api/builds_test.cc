// Templates, builds and uploads, as far as they go without a VM.
#include "api/test_rig.h"

namespace airlock::api {
namespace {

using testing::HasSubstr;

class BuildsTest : public ApiTest {
 protected:
  std::string submit(std::string_view name) {
    const Reply reply = call("POST", "/v1/builds", fmt::format(R"({{"name":"{}"}})", name));
    EXPECT_EQ(reply.status, 202);
    return reply["id"].text();
  }

  int status_with(http::Field header, std::string method, std::string target, std::string body) {
    const http::Headers headers{
        {"Authorization", "Bearer " + key}, {"Content-Type", "application/json"}, header};
    http::Client client = web.client();
    return must(web.run(client.fetch({std::move(method), std::move(target), headers, std::move(body)}, kMiB)))
        .status;
  }

  // The names on each page, as in "base a|b".
  std::string pages_of(int limit) {
    std::string names;
    std::string cursor;
    do {
      const Reply page = call("GET", fmt::format("/v1/templates?limit={}{}", limit, cursor));
      for (const JsonView item : page["data"].items()) names += item["name"].text() + ' ';
      names.back() = '|';
      cursor = page["next_cursor"] ? "&cursor=" + page["next_cursor"].text() : "";
    } while (!cursor.empty());
    return names;
  }
};

TEST_F(BuildsTest, BaseLeadsTheListAndNoPageIsLongerThanItsLimit) {
  EXPECT_EQ(pages_of(1), "base|");
  for (const char* const name : {"c", "a"}) submit(name);
  EXPECT_EQ(pages_of(1), "base|a|c|");
  EXPECT_EQ(pages_of(2), "base a|c|");
  EXPECT_EQ(pages_of(3), "base a c|");
}

TEST_F(BuildsTest, TheNodesOwnTemplateCannotBeChanged) {
  EXPECT_EQ(call("DELETE", "/v1/templates/base").status, 400);
  EXPECT_EQ(call("PUT", "/v1/templates/base/tags/a", R"({"to":"latest"})").status, 400);
  EXPECT_EQ(call("DELETE", "/v1/templates/base/tags/latest").status, 400);
}

TEST_F(BuildsTest, ADeleteThatNamesATagDeletesNothing) {
  submit("a");
  EXPECT_EQ(call("DELETE", "/v1/templates/a:latest").status, 400);
  EXPECT_EQ(call("GET", "/v1/templates/a").status, 200);
}

TEST_F(BuildsTest, ToAnotherTenantAllOfItIsMissing) {
  const std::string build = "/v1/builds/" + submit("a");
  ASSERT_EQ(call("PUT", "/v1/uploads/k", "[]").status, 200);
  ASSERT_EQ(call("GET", "/v1/uploads/k").status, 200);
  key = key_for("other");
  for (const std::string& path :
       {build, build + "/logs", std::string{"/v1/templates/a"}, std::string{"/v1/uploads/k"}}) {
    EXPECT_EQ(call("GET", path).status, 404) << path;
  }
  EXPECT_EQ(status_with({"Accept", "text/event-stream"}, "GET", build + "/logs", ""), 404);
  EXPECT_EQ(call("POST", build + ":cancel").status, 404);
  EXPECT_EQ(call("DELETE", "/v1/templates/a").status, 404);
  EXPECT_TRUE(call("GET", "/v1/builds")["data"].items().empty());
}

TEST_F(BuildsTest, AHeaderThatWouldNotBeHonouredIsRefused) {
  EXPECT_EQ(status_with({"Idempotency-Key", "1"}, "POST", "/v1/builds", R"({"name":"a"})"), 400);
  EXPECT_TRUE(call("GET", "/v1/builds")["data"].items().empty());
  EXPECT_EQ(status_with({"If-None-Match", "*"}, "PUT", "/v1/uploads/k", "[]"), 400);
  EXPECT_EQ(call("GET", "/v1/uploads/k").status, 404);
}

TEST_F(BuildsTest, ARefusedRecipeLeavesNoTemplate) {
  EXPECT_EQ(call("POST", "/v1/builds", R"({"name":"a","steps":[{"run":[]}]})").status, 400);
  EXPECT_EQ(call("POST", "/v1/builds", R"({"name":"a","force":true,"force":false})").status, 400);
  EXPECT_EQ(call("GET", "/v1/templates/a").status, 404);
}

TEST_F(BuildsTest, ALoginOnACreateGoesOnlyWithAnImage) {
  const std::string body = R"({"template":"base","registry_login":{"username":"a","password":"b"}})";
  EXPECT_THAT(call("POST", "/v1/sandboxes", body)["message"].text(), HasSubstr("only with image"));
}

}  // namespace
}  // namespace airlock::api
