#include "cli/client/egress_text.h"

#include "api/native/egress_json.h"
#include "base/test_support.h"
#include "cli/client/replies.h"
#include "model/egress/shorthand.h"

namespace airlock::cli {
namespace {

using egress::Decision;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using enum Decision::Kind;
using enum Decision::Outcome;

json::value as_served(Decision decision) {
  return must(parse_json(api::native::decision_json({.seq = 1, .decision = std::move(decision)}).text()));
}

std::vector<std::string> summary_of(const std::vector<Decision>& decisions) {
  json::array log;
  for (const Decision& decision : decisions) log.push_back(as_served(decision));
  return summarise_refusals(log);
}

Decision get(std::string host, std::string path, std::string rule = "default_action") {
  return {.kind = kHttp,
          .host = std::move(host),
          .port = 443,
          .method = "GET",
          .path = std::move(path),
          .rule = std::move(rule)};
}

TEST(Refusals, NothingIsSaidOfWhatWasAllowed) {
  EXPECT_THAT(summary_of({{.kind = kTls, .outcome = kAllowed, .host = "a.test", .port = 443}}),
              ElementsAre());
}

TEST(Refusals, AHostGetsOneLineWithTheFlagThatPermitsIt) {
  EXPECT_THAT(
      summary_of({{.kind = kDns, .host = "a.test", .rule = "default_action"},
                  get("a.test", "/x"),
                  {.kind = kDns, .host = "b.test", .rule = "no policy", .count = 2},
                  get("a.test", "/y")}),
      ElementsAre(AllOf(HasSubstr("refused a.test:443, 2 times (default_action); to permit it: --allow "),
                        Not(HasSubstr("lookup"))),
                  "refused lookup of b.test, 2 times (no policy); to permit it: --allow b.test"));
}

TEST(Refusals, NoFlagIsOfferedWhereNoneWouldHelp) {
  for (const char* rule : {"egress.deny[0]", "ceiling: default_action", "platform: private address"}) {
    EXPECT_THAT(summary_of({get("a.test", "/x", rule)}),
                ElementsAre(fmt::format("refused GET a.test:443/x ({})", rule)));
  }
  Decision failed = get("a.test", "/");
  failed.outcome = kFailed;
  failed.detail = "expired";
  EXPECT_THAT(summary_of({failed}), ElementsAre("failed GET a.test:443/ (default_action: expired)"));
}

TEST(Refusals, OnlySoManyAreShown) {
  std::vector<Decision> log;
  while (log.size() < kMostRefusalsShown) log.push_back(get(fmt::format("h{}.test", log.size()), "/"));
  EXPECT_THAT(summary_of(log).back(), HasSubstr(log.back().host));
  log.push_back(get("a.test", "/"));
  log.push_back(get("b.test", "/"));
  EXPECT_EQ(summary_of(log).size(), kMostRefusalsShown + 1);
  EXPECT_THAT(summary_of(log).back(), HasSubstr("and 2 more"));
}

TEST(EgressLog, TheGuestsTextStaysText) {
  EXPECT_THAT(format_log_entry(as_served(get("a.test", "/\x1b[2J\n"))),
              AllOf(HasSubstr(R"(GET a.test:443/\x1b[2J\x0a )"), testing::EndsWith("default_action\n")));
}

TEST(AllowFlags, AreQuotedForAShellAndGivenOnlyIfTheySayAll) {
  egress::Document document;
  must(egress::add_allow(document, "pypi"));
  must(egress::add_allow(document, "*.a.test"));
  EXPECT_EQ(allow_flags(document), "--allow pypi --allow '*.a.test'");
  must(egress::add_deny(document, "b.a.test"));
  EXPECT_EQ(allow_flags(document), "");
}

}  // namespace
}  // namespace airlock::cli
