#include "builder/retries.h"

#include <deque>

#include "base/test_support.h"

namespace airlock::builder {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Retries : public testing::Test {
 protected:
  void queue(int status, std::string_view header = "A: b", std::string_view body = "") {
    replies.push_back(fmt::format("HTTP/1.1 {} Words\r\n{}\r\n\r\n{}", status, header, body));
  }
  void queue_broken(int status, uint64_t from, std::string_view body) {
    queue(status, fmt::format("Content-Length: 99\r\nContent-Range: bytes {}-98/99", from), body);
  }

  Result<Reply> next() {
    if (replies.empty()) return fail(Code::kInternal, "one request too many");
    const std::string reply = replies.front();
    replies.pop_front();
    return read_reply(input_from(reply));
  }

  Reply get() {
    const Transport transport = with_repeats([&](const auto&...) { return next(); },
                                             [&](std::chrono::seconds time) { pauses.push_back(time); });
    return must(transport(WebUrl::parse("https://r.test").value(), {}));
  }

  Result<std::string> download() {
    const auto ask_again = [&](std::string header) {
      ranges.push_back(std::move(header));
      return next();
    };
    return read_all(with_resumptions(must(next()).body, ask_again), 100, "");
  }

  std::deque<std::string> replies;
  std::vector<std::chrono::seconds> pauses;
  std::vector<std::string> ranges;
};

TEST_F(Retries, ABusyOriginIsAskedThreeTimesMore) {
  for (const int last : {200, 429}) {
    for (const int status : {429, 502, 503}) queue(status);
    queue(last, "A: b", "words");
    pauses.clear();
    const Reply reply = get();
    EXPECT_EQ(reply.status, last);
    EXPECT_EQ(must(read_all(reply.body, 100, "")), "words");
    EXPECT_THAT(pauses, ElementsAre(1s, 2s, 4s));
  }
}

TEST_F(Retries, RetryAfterIsHeededUpToHalfAMinute) {
  queue(429, "Retry-After: 30");
  queue(429, "Retry-After: 31", "pull limit");
  EXPECT_EQ(must(read_all(get().body, 100, "")), "pull limit");
  EXPECT_THAT(pauses, ElementsAre(30s));
}

TEST_F(Retries, NeitherARefusalNorTheGatewaysOwnFailureIsRepeated) {
  queue(404);
  queue(502, "A: b", "Airlock could not reach r.test: there is no such name");
  EXPECT_EQ(get().status, 404);
  EXPECT_EQ(get().status, 502);
  EXPECT_THAT(pauses, IsEmpty());
}

TEST_F(Retries, ADownloadGoesOnFromItsBreakWhetherOrNotRangesAreServed) {
  queue_broken(200, 0, "ab");
  queue_broken(206, 2, "cd");
  queue(200, "A: b", "abcdef");
  EXPECT_EQ(must(download()), "abcdef");
  EXPECT_THAT(ranges, ElementsAre("Range: bytes=2-", "Range: bytes=4-"));
}

TEST_F(Retries, ADownloadIsResumedFiveTimesAndNoMore) {
  for (const int breaks : {kMostResumptions, kMostResumptions + 1}) {
    for (int at = 0; at < breaks; ++at) queue_broken(at == 0 ? 200 : 206, at, "x");
    queue(200, "A: b", std::string(10, 'x'));
    EXPECT_EQ(download().has_value(), breaks == kMostResumptions);
  }
}

TEST_F(Retries, ADownloadThatGetsNoFurtherOrIsGivenAnotherRangeStaysBroken) {
  for (const int status : {200, 206, 403}) {
    replies.clear();
    queue_broken(200, 0, "ab");
    queue_broken(status, 1, "a");
    queue(200, "A: b", "abc");
    EXPECT_THAT(download(), FailsWith(Code::kUnavailable, "broke off")) << status;
  }
}

}  // namespace
}  // namespace airlock::builder
