// Names, addresses and paths: each in its one spelling.
#include <rapidcheck.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/test_support.h"
#include "model/egress/test_policies.h"

namespace airlock::egress {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;
using Pairs = std::initializer_list<Pair>;

TEST(Hostnames, AreRefusedUnlessEveryResolverWouldTakeThemForAName) {
  for (const std::string_view text : Rules{"",           ".",        "a..b",
                                           ".a",         "a.b..",    "a b",
                                           " a",         "a/b",      "a:1",
                                           "*.a",        "é.test",   "a%2eb",
                                           "127.0.0.1",  "127.1",    "2130706433",
                                           "0x7f000001", "0X7F.0x1", "a.0x",
                                           "a.017.",     "::1",      std::string_view{"a\0.b", 4}}) {
    EXPECT_FALSE(Hostname::parse(text)) << text;
  }
  for (const char* text : {"a", "_srv._tcp.a-b.test", "1.2.3.test", "0x7f.test", "a.0xg", "a.1e"}) {
    EXPECT_EQ(host(text).text(), text);
  }
}

TEST(Hostnames, HaveLabelsOf63BytesAnd253InAll) {
  const std::string label(63, 'a');
  EXPECT_TRUE(Hostname::parse(label + ".test"));
  EXPECT_FALSE(Hostname::parse(label + "a.test"));
  const std::string longest = fmt::format("{0}.{0}.{0}.{1}", label, label.substr(2));
  EXPECT_TRUE(Hostname::parse(longest + '.'));
  EXPECT_FALSE(Hostname::parse(longest + 'a'));
}

TEST(Hostnames, MeanTheSameHoweverTheyAreTyped) {
  for (const auto& [typed, meant] : Pairs{{" Example.COM.\n", "example.com"},
                                          {"BÜCHER.example", "xn--bcher-kva.example"},
                                          {"bu\u0308cher.example.", "xn--bcher-kva.example"},
                                          {"XN--BCHER-KVA.example", "xn--bcher-kva.example"},
                                          {"faß.example", "xn--fa-hia.example"},
                                          {"ｅｘａｍｐｌｅ。com", "example.com"}}) {
    EXPECT_EQ(must(Hostname::from_typed(typed)).text(), meant);
  }
  EXPECT_THAT(Hostname::from_typed("\xFF.test"), FailsWith(Code::kInvalid, "xn--"));
  EXPECT_THAT(Hostname::from_typed("10.0.0.1"), FailsWith(Code::kInvalid, "not an address"));
  EXPECT_THAT(Hostname::from_typed("https://a.test"), FailsWith(Code::kInvalid, "no scheme"));
  EXPECT_FALSE(Hostname::from_typed(std::string{"é.test"} + '\0' + ".other"));
}

TEST(Addresses, HaveOneFormAndNoAmbiguousSpelling) {
  EXPECT_EQ(address("::FFFF:a00:1"), address("10.0.0.1"));
  EXPECT_EQ(address("::ffff:10.0.0.1").text(), "10.0.0.1");
  EXPECT_EQ(address("2001:DB8:0::0001").text(), "2001:db8::1");
  for (const std::string_view text :
       Rules{"", "010.0.0.1", "10.1", "0xa.0.0.1", "167772161", "10.0.0.1.", "10.0.0.256", "[::1]",
             "fe80::1%eth0", " 10.0.0.1", std::string_view{"10.0.0.1\0", 9}}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
}

TEST(Ranges, EndWhereTheirLengthSaysAndKeepToTheirFamily) {
  const Range range = must(Range::parse("203.0.113.64/27"));
  EXPECT_FALSE(range.contains(address("203.0.113.63")));
  EXPECT_TRUE(range.contains(address("203.0.113.64")));
  EXPECT_TRUE(range.contains(address("203.0.113.95")));
  EXPECT_FALSE(range.contains(address("203.0.113.96")));
  EXPECT_FALSE(must(Range::parse("::/0")).contains(address("203.0.113.7")));
  EXPECT_FALSE(must(Range::parse("0.0.0.0/0")).contains(address("2001:db8::1")));
  EXPECT_EQ(must(Range::parse("::ffff:10.0.0.0/104")).text(), "10.0.0.0/8");
  EXPECT_EQ(must(Range::parse("10.0.0.1/32")).text(), "10.0.0.1");
}

TEST(Ranges, SayWhatToWrite) {
  EXPECT_THAT(Range::parse("10.1.2.3/8"),
              FailsWith(Code::kInvalid, "write 10.0.0.0/8 for the range, or 10.1.2.3"));
  EXPECT_THAT(Range::parse("10.0.0.0/33"), FailsWith(Code::kInvalid, "0 to 32"));
  EXPECT_THAT(Range::parse("::/129"), FailsWith(Code::kInvalid, "0 to 128"));
  EXPECT_THAT(Range::parse("10.0.0.0/"), FailsWith(Code::kInvalid, "0 to 32"));
  EXPECT_THAT(Range::parse("a.test/8"), FailsWith(Code::kInvalid, "such as"));
}

TEST(Endpoints, TakeAPortOrTheDefault) {
  for (const auto& [text, meant] : Pairs{{"192.0.2.1", "192.0.2.1:53"},
                                         {"192.0.2.1:65535", "192.0.2.1:65535"},
                                         {"2001:db8::1:54", "[2001:db8::1:54]:53"},
                                         {"[2001:db8::1]", "[2001:db8::1]:53"},
                                         {"[2001:db8::1]:54", "[2001:db8::1]:54"}}) {
    EXPECT_EQ(Endpoint::parse(text, 53).value().text(), meant);
  }
  for (const char* text :
       {"", "a.test:53", "192.0.2.1:", "192.0.2.1:0", "192.0.2.1:65536", "[192.0.2.1]:53", "[::1"}) {
    EXPECT_FALSE(Endpoint::parse(text, 53)) << text;
  }
}

// Why the platform refuses `to` under a policy that allows everything, or "open". No packet is sent.
std::string block_of(const std::string& to, const Platform& platform = {}, bool is_hosts_own = false) {
  const Grant grant = grant_of({"all", "0.0.0.0/0", "::/0", "a.test"});
  Query direct = dial(to);
  direct.address_is_hosts_own = is_hosts_own;
  Query resolved = direct;
  resolved.traffic = Traffic::kWeb;
  resolved.route = Route::kByName;
  resolved.name = host("a.test");
  const Verdict verdict = decide(platform, grant, direct);
  EXPECT_EQ(decide(platform, grant, resolved).access == Access::kRefused, !verdict) << to;
  return verdict ? "open" : verdict.rule;
}

// Mapped, NAT64, 6to4, and Teredo's server and client.
std::vector<std::string> spellings_of(const std::string& v4) {
  const Ipv4 bytes = address(v4).v4().value();
  const int high = bytes[0] << 8 | bytes[1];
  const int low = bytes[2] << 8 | bytes[3];
  return {v4,
          "::ffff:" + v4,
          "64:ff9b::" + v4,
          fmt::format("2002:{:x}:{:x}::1", high, low),
          fmt::format("2001:0:{:x}:{:x}::34ff:8ef8", high, low),
          fmt::format("2001:0:cb00:7107::{:x}:{:x}", high ^ 0xFFFF, low ^ 0xFFFF)};
}

TEST(Blocks, HoldAtBothEndsOfEachRangeInEverySpelling) {
  for (const auto& [kind, ends] :
       std::initializer_list<std::pair<std::string_view, std::vector<std::string>>>{
           {"loopback", {"127.0.0.0", "127.255.255.255"}},
           {"private",
            {"10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255", "192.168.0.0", "192.168.255.255"}},
           {"link-local", {"169.254.0.0", "169.254.255.255"}},
           {"carrier", {"100.64.0.0", "100.127.255.255"}},
           {"multicast", {"224.0.0.0", "239.255.255.255"}},
           {"reserved",
            {"0.0.0.0", "0.255.255.255", "192.0.0.0", "192.0.0.255", "192.88.99.1", "198.18.0.0",
             "198.19.255.255", "240.0.0.0", "255.255.255.255"}},
           {"cloud metadata", {"169.254.169.254", "100.100.100.200", "168.63.129.16", "192.0.0.192"}}}) {
    for (const std::string& end : ends) {
      for (const std::string& to : spellings_of(end))
        EXPECT_EQ(block_of(to), fmt::format("platform: {} address", kind)) << to;
      for (const char* obsolete : {"::", "::ffff:0:", "64:ff9b:1::"})
        EXPECT_NE(block_of(obsolete + end), "open") << end;
    }
  }
  for (const auto& [to, kind] : Pairs{{"::1", "loopback"},
                                      {"::", "reserved"},
                                      {"fc00::", "private"},
                                      {"fdff::1", "private"},
                                      {"fe80::1", "link-local"},
                                      {"febf::1", "link-local"},
                                      {"fec0::1", "private"},
                                      {"ff02::1", "multicast"},
                                      {"100::1", "reserved"},
                                      {"4000::", "reserved"},
                                      {"fd00:ec2::254", "cloud metadata"}}) {
    EXPECT_EQ(block_of(std::string{to}), fmt::format("platform: {} address", kind)) << to;
  }
}

TEST(Blocks, LeaveTheirNeighboursAndTheDocumentationRangesOpen) {
  for (const char* v4 :
       {"1.0.0.0",         "9.255.255.255", "11.0.0.0",        "100.63.255.255",  "100.128.0.0",
        "126.255.255.255", "128.0.0.0",     "168.63.129.17",   "169.253.255.255", "169.255.0.0",
        "172.15.255.255",  "172.32.0.0",    "192.0.1.0",       "192.167.255.255", "192.169.0.0",
        "198.17.255.255",  "198.20.0.0",    "223.255.255.255", "192.0.2.1",       "198.51.100.1",
        "203.0.113.1"}) {
    for (const std::string& to : spellings_of(v4)) EXPECT_EQ(block_of(to), "open") << to;
  }
  EXPECT_EQ(block_of("2001:db8::1"), "open");
}

TEST(Blocks, AreTheOperatorsToLiftAndToAddTo) {
  const Platform platform{
      .reachable = {must(Range::parse("10.1.0.0/16")), must(Range::parse("192.0.2.1"))},
      .blocked = {must(Range::parse("10.1.2.0/24")), must(Range::parse("198.51.100.0/24"))}};
  EXPECT_EQ(block_of("10.1.0.1", platform), "open");
  EXPECT_EQ(block_of("10.2.0.1", platform), "platform: private address");
  EXPECT_EQ(block_of("10.1.2.1", platform), "platform: blocked by the operator");
  for (const std::string& to : spellings_of("198.51.100.9")) EXPECT_NE(block_of(to, platform), "open") << to;
  EXPECT_EQ(block_of("192.0.2.1", platform, true), "open");
  EXPECT_EQ(block_of("192.0.2.2", platform, true), "platform: the host's own address");
  EXPECT_EQ(decide(platform, grant_of({"a.test"}), dial("10.1.0.1")).rule, "default_action");
  EXPECT_FALSE(decide(platform, grant_of({"a.test"}), dial("10.1.0.1")));
}

TEST(Blocks, OfCloudMetadataAreLiftedOnlyByListingThatAddress) {
  EXPECT_NE(block_of("169.254.169.254", {.reachable = {must(Range::parse("169.254.0.0/16"))}}), "open");
  EXPECT_EQ(block_of("169.254.169.254", {.reachable = {must(Range::parse("169.254.169.254"))}}), "open");
}

TEST(Paths, AreNormalised) {
  for (const auto& [target, normal] : Pairs{{"/", "/"},
                                            {"/?q=%zz/../", "/"},
                                            {"//a///b//", "/a/b/"},
                                            {"/a/./b/.", "/a/b/"},
                                            {"/a/b/../c", "/a/c"},
                                            {"/a/b/..", "/a/"},
                                            {"/../../a", "/a"},
                                            {"/a/%2e%2E/b", "/b"},
                                            {"/%61%7e%2f%c3", "/a~%2F%C3"},
                                            {"/é", "/%C3%A9"},
                                            {"/a/%252e%252e", "/a/%252e%252e"},
                                            {"/a/...", "/a/..."}}) {
    EXPECT_EQ(path(target).text(), normal) << target;
  }
  for (const char* target :
       {"", "*", "a", "http://a/", "/%", "/%2", "/%g0", "/a b", "/a\tb", "/\x7F", "/a#b", "/?a#b"}) {
    EXPECT_FALSE(RequestPath::parse(target)) << target;
  }
}

TEST(Paths, MatchOnWholeSegments) {
  for (const auto& [target, prefix] : Pairs{{"/v1", "/v1"},
                                            {"/v1/", "/v1"},
                                            {"/v1/a", "/v1/"},
                                            {"/v1/a%2Fb", "/v1"},
                                            {"/a/b/c/d", "/*/*/c"},
                                            {"/..%2F", "/"},
                                            {"/v1/a..b;c", "/v1"}}) {
    EXPECT_TRUE(path(target).is_surely_under(prefix)) << target;
  }
  for (const auto& [target, prefix] : Pairs{{"/v10", "/v1"},
                                            {"/", "/v1"},
                                            {"/a/v1", "/v1"},
                                            {"/v1/../a", "/v1"},
                                            {"/a/c", "/*/*/c"},
                                            {"/", "/*"},
                                            {"/v10%2Fa", "/v1"}}) {
    EXPECT_FALSE(path(target).may_be_under(prefix)) << target;
  }
}

TEST(Paths, ThatHideAParentAreSurelyUnderNothingAndMayBeAnywhere) {
  for (const char* target : {"/v1/..%2Fa", "/v1/%2e%2e%2fa", "/v1/..\\a", "/v1/..%5Ca", "/v1/..;/a",
                             "/v1/..;x/a", "/v1/%252e%252e/a", "/v1/..%00/a", "/v1/..%20/a", "/v1/.%09./a",
                             "/v1/%c0%ae%c0%ae/a", "/v1/a;%2F..%2F..%2Fa", "/v1/%25%32%65./a"}) {
    EXPECT_FALSE(path(target).is_surely_under("/v1")) << target;
    EXPECT_TRUE(path(target).may_be_under("/admin")) << target;
  }
}

TEST(Paths, ThatSomeServerWouldReadAsUnderAPrefixMayBeUnderIt) {
  for (const auto& [target, prefix] : Pairs{{"/ADMIN/keys", "/admin"},
                                            {"/admin%2Fkeys", "/admin/keys"},
                                            {"/admin\\keys", "/admin/keys"},
                                            {"/admin;x/keys", "/admin/keys"},
                                            {"/;/admin", "/admin"},
                                            {"/.%2Fadmin", "/admin"},
                                            {"/admin.", "/admin"},
                                            {"/admin%20", "/admin"},
                                            {"/admin%00.png", "/admin"},
                                            {"/%2561dmin", "/admin"},
                                            {"/a%2Fb/KEYS", "/*/keys"},
                                            {"/a%2Fb;x%2Fy/c", "/a/b/c"},
                                            {"/@scope/name", "/@scope%2Fname"},
                                            {"/%40scope", "/@scope"}}) {
    EXPECT_TRUE(path(target).may_be_under(prefix)) << target;
    EXPECT_FALSE(path(target).is_surely_under(prefix)) << target;
  }
}

TEST(Paths, AreUnchangedByASecondNormalisingAndMayBeWhereTheySurelyAre) {
  EXPECT_TRUE(rc::check([] {
    for (int i = 0; i < kTriesInEachRun; ++i) {
      const RequestPath one = path(any_target());
      const std::string prefix = path(any_target()).text();
      RC_ASSERT(path(one.text()) == one);
      RC_ASSERT(one.may_be_under(one.text()));
      RC_ASSERT(!one.is_surely_under(prefix) || one.may_be_under(prefix));
    }
  }));
}

}  // namespace
}  // namespace airlock::egress
