#include "http/router.h"

#include <rapidcheck.h>

#include "base/test_support.h"
#include "http/url.h"

namespace airlock::http {
namespace {

using ::testing::ElementsAre;

Match match(std::string_view method, std::string_view target) {
  Router router;
  router.add("GET", "/boxes/{id}");
  router.add("DELETE", "/boxes/{id}");
  router.add("POST", "/boxes/{id}:{action}");
  router.add("POST", "/boxes/{id}:pause");
  router.add("POST", "/boxes/{id}/files:stat");
  router.add("GET", "/boxes/all");
  return router.match(method, must(parse_target(target)).segments);
}

TEST(Router, PrefersTheMostSpecificPatternWhateverTheOrder) {
  EXPECT_EQ(match("GET", "/boxes/a").route, 0);
  EXPECT_EQ(match("HEAD", "/boxes/a").route, 0);
  EXPECT_EQ(match("POST", "/boxes/a:wake").parameter("action"), "wake");
  EXPECT_EQ(match("POST", "/boxes/a:pause").route, 3);
  EXPECT_EQ(match("POST", "/boxes/a:b:pause").parameter("id"), "a:b");
  EXPECT_EQ(match("POST", "/boxes/a%2Fb/files:stat").parameter("id"), "a/b");
  EXPECT_EQ(match("GET", "/boxes/all").route, 5);
}

TEST(Router, TellsAWrongMethodFromAWrongPath) {
  EXPECT_EQ(match("PUT", "/boxes/a").allow, "GET, HEAD, DELETE");
  EXPECT_EQ(match("GET", "/boxes/a:pause").allow, "POST");
  for (const char* target : {"/", "/boxes", "/boxes/", "/boxes/a/", "/boxes/a/files", "//boxes/a"}) {
    EXPECT_FALSE(match("GET", target).route) << target;
    EXPECT_EQ(match("GET", target).allow, "") << target;
  }
}

TEST(Target, IsDecodedOnce) {
  const Request request = must(parse_target("http://host/a+%2541/?x=1+%2B&&flag&y={a|b}=c"));
  EXPECT_EQ(request.path, "/a+%2541/");
  EXPECT_THAT(request.segments, ElementsAre("a+%41", ""));
  EXPECT_THAT(request.query, ElementsAre(Field{"x", "1 +"}, Field{"flag", ""}, Field{"y", "{a|b}=c"}));
  for (const char* target : {"", "*", "/%", "/%4", "/%00", "/?a=%g0"})
    EXPECT_FALSE(parse_target(target)) << target;
}

TEST(Target, CarriesAnyEscapedText) {
  EXPECT_TRUE(rc::check([](std::string text) {
    std::erase(text, '\0');
    const std::vector<Field> query{{text, text}};
    const Request request = must(parse_target("/" + escape(text) + format_query(query)));
    return request.segments == std::vector{text} && request.query == query;
  }));
}

TEST(Url, IsHttpOrHttpsWithAHost) {
  EXPECT_EQ(must(parse_url("http://[::1]:8080/")).endpoint.text(), "[::1]:8080");
  EXPECT_EQ(must(parse_url("HTTP://box/api/")).endpoint.text(), "box:80");
  EXPECT_EQ(must(parse_url("http://box/api/")).prefix, "/api");
  EXPECT_EQ(must(parse_url("https://box")).endpoint.text(), "box:443");
  EXPECT_EQ(must(parse_url("HTTPS://[::1]:443/api/")).text(), "https://[::1]/api");
  EXPECT_EQ(must(parse_url("https://box:80")).text(), "https://box:80");
  for (const char* text :
       {"", "box:80", "ftp://box", "http://", "http://box:99999", "http://u:p@box", "http://box?a"}) {
    EXPECT_THAT(parse_url(text), FailsWith(Code::kInvalid, "http://HOST:PORT")) << text;
  }
}

}  // namespace
}  // namespace airlock::http
