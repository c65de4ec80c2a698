#include <rapidcheck.h>

#include "base/test_support.h"
#include "cli/host/doctor_checks.h"
#include "cli/host/local_ca.h"
#include "cli/public_url.h"

namespace airlock::cli {
namespace {

using ::testing::HasSubstr;
using enum Finding::Verdict;

constexpr std::string_view kMasterKey = "thirty-two bytes of a master key";

http::Url url(std::string_view text) { return must(parse_public_url(text)); }

TEST(PublicUrl, GivesTheDomainOfSandboxesPorts) {
  EXPECT_EQ(domain_of(url("https://Sandboxes.Example.com./")), "sandboxes.example.com");
  EXPECT_EQ(domain_of(url("https://example.com:443")), "example.com");
  EXPECT_EQ(domain_of(url(" http://example.com:443\r\n")), "example.com:443");
  EXPECT_EQ(domain_of(url("http://127.0.0.1:8080")), "localhost:8080");
  EXPECT_EQ(domain_of(url("https://[0::1]:8443")), "localhost:8443");
}

TEST(PublicUrl, IsAnOriginThatAClientCanDial) {
  EXPECT_THAT(parse_public_url("example.com"), FailsWith(Code::kInvalid, "https://HOST"));
  EXPECT_THAT(parse_public_url("https://example.com/airlock"), FailsWith(Code::kInvalid, "no path"));
  EXPECT_THAT(parse_public_url("https://*.example.com"), FailsWith(Code::kInvalid, "leave out"));
  EXPECT_THAT(parse_public_url("https://0.0.0.0"), FailsWith(Code::kInvalid, "no client can dial"));
  EXPECT_THAT(parse_public_url("https://example.com:0"), FailsWith(Code::kInvalid, "port"));
  const std::string labels = fmt::format("https://{0}.{0}.{0}.", std::string(63, 'a'));
  EXPECT_TRUE(parse_public_url(labels + std::string(22, 'a')));
  EXPECT_THAT(parse_public_url(labels + std::string(23, 'a')), FailsWith(Code::kInvalid, "at most 214"));
}

TEST(PublicUrl, ReadsBackAsItIsWritten) {
  EXPECT_TRUE(rc::check([](bool secure) {
    const auto label = *rc::gen::container<std::string>(5, rc::gen::elementOf(std::string{"abcXYZ"}));
    const auto port = *rc::gen::oneOf(rc::gen::element(80, 443), rc::gen::inRange(1, 65536));
    const http::Url again =
        url(url(fmt::format("http{}://{}.test:{}", secure ? "s" : "", label, port)).text());
    return again.secure == secure && again.endpoint.port == port;
  }));
}

struct Authority : ::testing::Test {
  LocalCa derive(std::string host) const { return must(LocalCa::derive(kMasterKey, std::move(host), clock)); }
  Certificate leaf(std::string_view name) { return must(authority.identity_for(name)).chain.at(0); }

  ManualClock clock;
  LocalCa authority = derive("box.test");
};

TEST_F(Authority, CoversThePublicHostItsWildcardAndLoopback) {
  for (const char* host : {"box.test", "80-a.box.test", "localhost", "80-a.localhost", "127.0.0.1", "::1"}) {
    EXPECT_TRUE(leaf(host).covers(host)) << host;
  }
  for (const char* host : {"other.test", "a.b.box.test", "a.b.localhost", "a.127.0.0.1", "10.0.0.1"}) {
    EXPECT_FALSE(leaf(host).covers(host)) << host;
  }
  EXPECT_TRUE(must(derive("10.0.0.1").identity_for("")).chain[0].covers("10.0.0.1"));
}

TEST_F(Authority, IsTheSameForTheSameKeyAndHostAlone) {
  EXPECT_TRUE(derive("box.test").has_root(authority.root()));
  EXPECT_TRUE(derive("localhost").has_root(derive("127.0.0.1").root()));
  EXPECT_FALSE(derive("other.test").has_root(authority.root()));
  EXPECT_FALSE(must(LocalCa::derive(std::string(32, 'x'), "box.test", clock)).has_root(authority.root()));
}

TEST_F(Authority, RenewsItsCertificateHalfWayThroughItsLife) {
  const std::string first = leaf("").der();
  clock.advance(LocalCa::kLifetime / 2 - 1s);
  EXPECT_EQ(leaf("").der(), first);
  clock.advance(1s);
  EXPECT_EQ(leaf("").not_after(), clock.now() + LocalCa::kLifetime);
}

TEST_F(Authority, DoctorWantsACertificateForTheHostAndItsWildcardThatIsNotAboutToExpire) {
  const Certificate both = leaf("");
  const auto found = [&](std::string_view text, Duration left) {
    const Finding finding = check_certificate(both, url(text), both.not_after() - left);
    EXPECT_EQ(finding.fix.empty(), finding.verdict == kOk);
    return finding.found;
  };
  EXPECT_THAT(found("https://box.test", 7 * 24h), HasSubstr("good for box.test"));
  EXPECT_THAT(found("https://box.test", 7 * 24h - 1s), HasSubstr("expires at"));
  EXPECT_THAT(found("https://box.test", -1s), HasSubstr("expired at"));
  EXPECT_THAT(found("https://other.test", 7 * 24h), HasSubstr("not cover other.test"));
  EXPECT_THAT(found("https://a.box.test", 7 * 24h), HasSubstr("not cover *.a.box.test"));
}

// With the address of the host itself, and of any name below it; "" for none.
Finding wildcard(std::string_view text, std::string_view own, std::string_view below) {
  return check_wildcard_dns(url(text), [&](const std::string& host) -> Result<std::vector<egress::Address>> {
    const auto address = egress::Address::parse(host.starts_with("8000-") ? below : own);
    if (!address) return fail(Code::kUnavailable, "no such name");
    return std::vector{*address};
  });
}

TEST(WildcardDns, MustLeadWhereTheHostDoes) {
  EXPECT_EQ(wildcard("https://box.test", "10.0.0.1", "10.0.0.1").verdict, kOk);
  EXPECT_EQ(wildcard("https://box.test", "10.0.0.1", "").fix,
            "make the DNS record *.box.test lead to 10.0.0.1");
  EXPECT_THAT(wildcard("https://box.test", "10.0.0.1", "10.0.0.2").found, HasSubstr("10.0.0.2, but"));
  EXPECT_THAT(wildcard("https://box.test", "", "").fix, HasSubstr("box.test and *.box.test"));
  EXPECT_THAT(wildcard("http://127.0.0.1:1", "127.0.0.1", "").fix, HasSubstr("libnss-myhostname"));
  EXPECT_THAT(wildcard("http://10.0.0.1:1", "10.0.0.1", "").fix, HasSubstr("--public-url"));
}

}  // namespace
}  // namespace airlock::cli
