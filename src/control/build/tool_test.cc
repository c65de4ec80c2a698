#include <csignal>

#include "base/test_support.h"
#include "control/build/tool_access.h"
#include "control/build/tool_replies.h"
#include "control/build/tool_run.h"
#include "model/builder_calls.h"
#include "model/egress/compile.h"
#include "model/egress/stand_in.h"

namespace airlock::control {
namespace {

using egress::Hostname;

std::string digest(char digit) { return "sha256:" + std::string(64, digit); }

Result<egress::Credential> credential(std::string_view image, std::string_view url) {
  return credential_for(must(ImageRef::parse(image)), {.username = "me", .password = "secret"}, url);
}

egress::Request request(std::string method, std::string_view path = "/") {
  return {.method = std::move(method), .path = *egress::RequestPath::parse(path)};
}

TEST(Tool, ALoginGoesToOnePlaceAndOnlyWithDownloads) {
  const egress::Grant grant{.credentials = {must(credential("r.test/app", "https://auth.test:8443/token/"))}};
  const auto is_sent = [&](std::string_view host, uint16_t port, const egress::Request& asked) {
    return !egress::credentials_for(grant, *Hostname::parse(host), port, asked).empty();
  };
  EXPECT_EQ(grant.credentials[0].value, "Basic bWU6c2VjcmV0");
  EXPECT_TRUE(is_sent("auth.test", 8443, request("GET", "/token/?scope=a")));
  EXPECT_FALSE(is_sent("auth.test", 8443, request("POST", "/token/")));
  EXPECT_FALSE(is_sent("auth.test", 8443, request("GET", "/other")));
  EXPECT_FALSE(is_sent("auth.test", 443, request("GET", "/token/")));
  EXPECT_FALSE(is_sent("r.test", 8443, request("GET", "/token/")));
}

TEST(Tool, ALoginGoesWithoutTlsOnlyFromLoopbackToLoopback) {
  EXPECT_TRUE(credential("localhost:5000/app", "http://127.0.0.1:5001/token"));
  EXPECT_THAT(credential("localhost:5000/app", "http://auth.test/"),
              FailsWith(Code::kForbidden, "without TLS"));
  EXPECT_THAT(credential("r.test/app", "http://127.0.0.1:5001/"), FailsWith(Code::kForbidden, "without TLS"));
  EXPECT_THAT(credential("r.test/app", "nonsense"), FailsWith(Code::kUnavailable, "not a usable URL"));
}

TEST(Tool, APullOnlyDownloads) {
  const egress::Grant grant{.policy = egress::compile(pull_policy())};
  const egress::Address address = *egress::Address::parse("203.0.113.1");
  for (egress::Query query : {egress::Query{.name = Hostname::parse("r.test")},
                              egress::Query{.route = egress::Route::kByAddress,
                                            .name = egress::name_for_gateway(address),
                                            .address = address}}) {
    query.port = 5000;
    EXPECT_FALSE(egress::decide({}, grant, query));
    query.traffic = egress::Traffic::kWeb;
    query.request = request("GET");
    EXPECT_EQ(egress::decide({}, grant, query).access, egress::Access::kInspected);
    query.request = request("PUT");
    EXPECT_FALSE(egress::decide({}, grant, query));
  }
}

TEST(Tool, AnImageComesBackFromTheCacheAsItWas) {
  const std::string reply =
      fmt::format("{}\n{} 7", digest('a'), digest('b')) + '\0' + to_text({.user = "app"});
  const ResolvedImage image =
      must(ResolvedImage::parse(must(read_image(reply, "https://auth.test/")).text()));
  EXPECT_EQ(image.digest, digest('a'));
  ASSERT_EQ(image.layers.size(), 1U);
  EXPECT_EQ(image.layers[0].digest, digest('b'));
  EXPECT_EQ(image.layers[0].size_bytes, 7U);
  EXPECT_EQ(image.layers[0].login_url, "https://auth.test/");
  EXPECT_EQ(image.defaults.user, "app");
  EXPECT_FALSE(ResolvedImage::parse(""));
}

TEST(Tool, WhatABuilderSaysOfAnImageIsChecked) {
  const std::string end = '\0' + to_text(RunDefaults{});
  std::string lines = digest('a');
  EXPECT_FALSE(read_image(lines + "\n../x 1" + end, ""));
  for (size_t count = 0; count < builder_calls::kMostLayers; ++count)
    lines += fmt::format("\n{} 1", digest('b'));
  EXPECT_TRUE(read_image(lines + end, ""));
  EXPECT_FALSE(read_image(fmt::format("{}\n{} 1", lines, digest('b')) + end, ""));
  EXPECT_FALSE(read_defaults(to_text({.cwd = "relative"})));
  EXPECT_FALSE(read_defaults(to_text({.user = "\xFF"})));
  EXPECT_THAT(read_defaults(to_text({.env = {{"A", std::string(8193, 'a')}}})),
              FailsWith(Code::kInvalid, "the image's configuration: env"));
}

TEST(Tool, AFailureKeepsItsWordsAsTextButCannotChooseAnyCode) {
  const auto failing_with = [](Code code) {
    return agent::Exit{.code = builder_calls::kFirstFailure + static_cast<int>(code)};
  };
  EXPECT_THAT(outcome_of_tool(failing_with(Code::kNotFound), "a\x1B[2J"),
              FailsWith(Code::kNotFound, "a\\x1"));
  EXPECT_THAT(outcome_of_tool(failing_with(Code::kUnauthenticated), "a"), FailsWith(Code::kInvalid, "a"));
  EXPECT_THAT(outcome_of_tool(failing_with(Code::kNoSpace), "a"),
              FailsWith(Code::kNoSpace, "raise disk_mib"));
  EXPECT_THAT(outcome_of_tool({.code = 137, .signal = SIGKILL}, ""),
              FailsWith(Code::kTooLarge, "raise memory_mib"));
}

}  // namespace
}  // namespace airlock::control
