#include "http/events.h"

#include <rapidcheck.h>

#include "base/test_support.h"

namespace airlock::http {
namespace {

using ::testing::ElementsAre;

TEST(EventParser, FollowsTheStandardsLineRules) {
  EXPECT_THAT(
      must(EventParser{99}.feed("\xEF\xBB\xBF"
                                "data:a\r\ndata:  b\rid: 7\nretry: 1\n\n"
                                ": comment\n\nevent: no data\n\nevent: e\ndata\n\ndata: unfinished\n")),
      ElementsAre(Event{.data = "a\n b", .id = "7"}, Event{.name = "e"}));
}

TEST(EventParser, HoldsAnEventUpToItsLimitAndNotAByteMore) {
  EXPECT_THAT(must(EventParser{10}.feed("data:12345\n\n")), ElementsAre(Event{.data = "12345"}));
  EXPECT_THAT(EventParser{10}.feed("data:123456"), FailsWith(Code::kTooLarge, "10 bytes"));
  EXPECT_THAT(EventParser{10}.feed("data:123\ndata:123\n"), FailsWith(Code::kTooLarge, "10 bytes"));
}

TEST(Events, CannotForgeAnotherEvent) {
  EXPECT_FALSE(format_event({.name = "a\ndata: b"}));
  EXPECT_FALSE(format_event({.id = "1\r"}));
  EXPECT_EQ(must(format_event({.data = "a\r\n\revent: b"})), "data: a\ndata: \ndata: event: b\n\n");
}

TEST(Events, SurviveBeingCutAnywhere) {
  EXPECT_TRUE(rc::check([] {
    const auto data = rc::gen::container<std::string>(rc::gen::elementOf(std::string{"\n :ad"}));
    const std::vector<Event> sent{{.name = "n", .data = *data, .id = "1"}, {.data = *data}};
    const std::string text = must(format_event(sent[0])) + must(format_event(sent[1]));
    const size_t cut = *rc::gen::inRange<size_t>(0, text.size());
    EventParser parser{kMiB};
    auto received = must(parser.feed(text.substr(0, cut)));
    for (const Event& event : must(parser.feed(text.substr(cut)))) received.push_back(event);
    return received == sent;
  }));
}

}  // namespace
}  // namespace airlock::http
