#include "cli/host/server_egress.h"

#include <cstdlib>
#include <regex>

#include "base/certificate.h"
#include "base/crypto.h"
#include "base/test_support.h"

namespace airlock::cli {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> texts(const std::vector<egress::Endpoint>& endpoints) {
  std::vector<std::string> all;
  all.reserve(endpoints.size());
  for (const egress::Endpoint& each : endpoints) all.push_back(each.text());
  return all;
}

Certificate a_certificate() {
  return must(
      Certificate::self_sign({.role = Certificate::Role::kRoot, .name = "A root"}, PrivateKey::random()));
}

struct ServerEgress : ::testing::Test {
  std::string put(const Path& file, std::string_view content) const {
    must(make_directories((root / file).parent_path()));
    must(replace_file(root / file, content, 0600));
    return root / file;
  }

  Result<egress::Platform> platform(const EgressOptions& options) const {
    return make_platform(options, root.path());
  }

  TempDir root;
};

TEST_F(ServerEgress, ResolversAreThoseGivenOrTheHostsOrLoopback) {
  EXPECT_THAT(texts(must(platform({})).resolvers), ElementsAre("127.0.0.1:53"));
  put("etc/resolv.conf",
      "# nameserver 192.0.2.9\r\nsearch a\nnameserver\t192.0.2.1 # x\r\nnameserver 2001:db8::1\nnameserver "
      "fe80::1%eth0");
  EXPECT_THAT(texts(must(platform({})).resolvers), ElementsAre("192.0.2.1:53", "[2001:db8::1]:53"));
  EXPECT_THAT(texts(must(platform({.resolvers = {"192.0.2.2:5353, 192.0.2.3"}})).resolvers),
              ElementsAre("192.0.2.2:5353", "192.0.2.3:53"));
}

TEST_F(ServerEgress, ABadValueIsRefusedByItsOption) {
  EXPECT_THAT(platform({.resolvers = {"dns.example"}}), FailsWith(Code::kInvalid, "--resolver dns.example"));
  EXPECT_THAT(platform({.no_proxy = {"a b"}}), FailsWith(Code::kInvalid, "--no-proxy a b"));
  EXPECT_THAT(platform({.reachable = {"10.0.0.1/8"}}), FailsWith(Code::kInvalid, "--reachable 10.0.0.1/8"));
  EXPECT_THAT(platform({.blocked = {"10/8"}}), FailsWith(Code::kInvalid, "--block 10/8"));
}

TEST_F(ServerEgress, TheProxyIsAUrlOrJustAHost) {
  const egress::Proxy proxy = must(platform({.proxy = "HTTP://me:p%40ss@word%@[2001:db8::1]:3128/",
                                             .no_proxy = {"a.example,10.0.0.0/8"}}))
                                  .proxy.value();
  EXPECT_THAT(texts(proxy.endpoints), ElementsAre("[2001:db8::1]:3128"));
  EXPECT_EQ(proxy.authorization, "Basic " + to_base64("me:p@ss@word%"));
  EXPECT_EQ(proxy.bypass.size(), 2);
  EXPECT_THAT(texts(must(platform({.proxy = "192.0.2.1"})).proxy->endpoints), ElementsAre("192.0.2.1:80"));
  EXPECT_FALSE(must(platform({.proxy = ""})).proxy);
}

TEST_F(ServerEgress, NoErrorAboutTheProxyHasItsPassword) {
  for (const char* const url :
       {"https://me:hunter2@a.example", "socks5://me:hunter2@a.example", "http://me:hunter2", "me:hunter2@",
        "http://me:hunter2@a.example:0", "http://me:hunter2@a.example/path", "http://me:hunter2@::1:80"}) {
    const auto refused = platform({.proxy = url});
    ASSERT_FALSE(refused) << url;
    EXPECT_TRUE(refused.error().message.starts_with("--upstream-proxy"));
    EXPECT_FALSE(refused.error().message.contains("hunter2"));
  }
}

TEST_F(ServerEgress, RootsAreTheOperatorsInAnyUsualFormAndThenTheHosts) {
  const Certificate one = a_certificate();
  const Certificate two = a_certificate();
  put("etc/ssl/certs/ca-certificates.crt", "the host's");
  const std::string from_windows =
      "\xEF\xBB\xBF" + std::regex_replace(one.pem() + "words\n" + two.pem(), std::regex{"\n"}, "\r\n");
  EXPECT_EQ(must(trusted_roots({.upstream_cas = {put("a.cer", two.der()), put("b.pem", from_windows)}},
                               root.path())),
            two.pem() + one.pem() + two.pem() + "the host's");
}

TEST_F(ServerEgress, APrivateKeyBesideARootReachesNoGateway) {
  const Certificate one = a_certificate();
  EXPECT_EQ(
      must(parse_certificates("-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n" + one.pem())),
      one.pem());
}

TEST_F(ServerEgress, AFileWithoutAWholeCertificateIsRefusedByName) {
  const auto roots_of = [&](const std::string& file) {
    return trusted_roots({.upstream_cas = {file}}, root.path());
  };
  const std::string pem = a_certificate().pem();
  EXPECT_THAT(roots_of(put("empty", "")), FailsWith(Code::kInvalid, "empty: it has no certificate"));
  EXPECT_THAT(roots_of(put("cut", pem + pem.substr(0, 100))),
              FailsWith(Code::kInvalid, "number 2 is damaged"));
  EXPECT_THAT(roots_of(root / "missing"), FailsWith(Code::kNotFound, "--upstream-ca"));
}

}  // namespace
}  // namespace airlock::cli
