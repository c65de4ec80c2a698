#include "cli/mcp/protocol.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "base/text.h"
#include "cli/mcp/excerpt.h"
#include "cli/mcp/tools.h"

namespace airlock::cli::mcp {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Step step(const std::string& line) { return interpret({.version = "1", .tools = describe_tools()}, line); }

std::string request(std::string_view method, std::string_view params) {
  return fmt::format(R"({{"jsonrpc":"2.0","id":7,"method":"{}","params":{}}})", method, params);
}

// The id and the code of a refusal.
std::string refusal_of(const std::string& line) {
  const json::value reply = std::get<json::object>(step(line));
  return text_of(field(reply, "id")) + ' ' + text_of(field(field(reply, "error"), "code"));
}

std::string fault_in(std::string_view arguments) {
  const auto checked = check_arguments(std::get<Call>(
      step(request("tools/call", fmt::format(R"({{"name":"run","arguments":{}}})", arguments)))));
  return checked ? "" : checked.error().message;
}

TEST(McpLines, ALinePastTheLimitIsReportedOnceAndTheNextIsWhole) {
  Lines lines{4};
  EXPECT_THAT(lines.feed("abcd\nab"), ElementsAre("abcd"));
  EXPECT_THAT(lines.feed("cde"), ElementsAre(std::nullopt));
  EXPECT_THAT(lines.feed("fghijk\nx\n"), ElementsAre("x"));
}

TEST(McpLines, WhereTheInputIsCutMakesNoDifference) {
  EXPECT_TRUE(rc::check([] {
    const auto input = *rc::gen::container<std::string>(rc::gen::element('a', 'b', 'c', '\n'));
    const size_t cut = *rc::gen::inRange<size_t>(0, input.size() + 1);
    Lines lines{4};
    auto in_parts = lines.feed(input.substr(0, cut));
    for (auto& line : lines.feed(input.substr(cut))) in_parts.push_back(std::move(line));
    RC_ASSERT((in_parts == Lines{4}.feed(input)));
  }));
}

TEST(McpProtocol, AHandshakeAgreesOnTheClientsVersionOrElseOffersTheNewest) {
  const auto agreed = [](std::string_view asked) {
    const json::value reply = std::get<json::object>(
        step(request("initialize", fmt::format(R"({{"protocolVersion":"{}"}})", asked))));
    return text_of(field(field(reply, "result"), "protocolVersion"));
  };
  EXPECT_EQ(agreed("2024-11-05"), "2024-11-05");
  EXPECT_EQ(agreed("2099-01-01"), "2025-11-25");
}

TEST(McpProtocol, WhatIsWrongIsRefusedUnderItsIdIfItHasOne) {
  EXPECT_EQ(refusal_of("{"), " -32700");
  EXPECT_EQ(refusal_of(request("ping", R"({"cut":"\ud83d"})")), "7 -32700");
  EXPECT_EQ(refusal_of(request("ping", "{\"latin\":\"\xE9\"}")), "7 -32700");
  EXPECT_EQ(refusal_of("[" + request("ping", "{}") + "]"), " -32600");
  EXPECT_EQ(refusal_of(R"({"id":7,"method":"ping"})"), "7 -32600");
  EXPECT_EQ(refusal_of(R"({"jsonrpc":"2.0","id":null,"method":"ping"})"), " -32600");
  EXPECT_EQ(refusal_of(request("resources/list", "{}")), "7 -32601");
  EXPECT_EQ(refusal_of(request("tools/call", R"({"name":"set_policy"})")), "7 -32602");
  EXPECT_EQ(refusal_of(request("tools/call", R"({"name":"run","arguments":[]})")), "7 -32602");
  EXPECT_EQ(refusal_of(request("ping", R"({"_meta":{"io.modelcontextprotocol/protocolVersion":"1"}})")),
            "7 -32022");
}

TEST(McpProtocol, NotificationsAnswersAndBlankLinesGetNoReply) {
  for (const char* line : {R"({"jsonrpc":"2.0","method":"tools/call","params":{"name":"run"}})",
                           R"({"jsonrpc":"2.0","id":null,"error":{}})", " \r"})
    EXPECT_TRUE(std::holds_alternative<std::monostate>(step(line))) << line;
}

TEST(McpTools, ArgumentsAreHeldToTheSchema) {
  EXPECT_EQ(fault_in(R"({"command":"ls","cwd":null,"timeout_seconds":3600})"), "");
  EXPECT_EQ(fault_in(R"({"command":"ls","timeout_seconds":30.0})"), "");
  EXPECT_EQ(fault_in("{}"), "command is required");
  EXPECT_EQ(fault_in(R"({"command":["ls"]})"), "command must be a string");
  for (const char* seconds : {"0", "3601", "1.5", "1e300", "true"})
    EXPECT_THAT(fault_in(fmt::format(R"({{"command":"ls","timeout_seconds":{}}})", seconds)),
                HasSubstr("1 to 3600"));
  EXPECT_THAT(fault_in(R"({"command":"ls","allow":"all"})"), HasSubstr("run has no argument allow"));
}

TEST(McpExcerpt, ItHasBothEndsAndCountsTheRest) {
  Excerpt excerpt{3};
  excerpt.append("ab");
  excerpt.append("cdef");
  EXPECT_EQ(excerpt.text(), "abcdef");
  excerpt.append("gh");
  EXPECT_EQ(excerpt.text(), "abc\n[2 bytes are left out]\nfgh");
}

TEST(McpExcerpt, APageEndsBetweenCharacters) {
  const std::string text = "aé€😀b";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    const std::string_view page = whole_characters(std::string_view{text}.substr(0, cut));
    EXPECT_EQ(to_valid_utf8(page), page);
    EXPECT_EQ(page.size() == cut, to_valid_utf8(text.substr(0, cut)) == text.substr(0, cut));
  }
}

}  // namespace
}  // namespace airlock::cli::mcp
