// The limits of a policy document are what keeps its Grant within one frame.
#include <cstddef>
#include <string>
#include <vector>

#include "base/test_support.h"
#include "model/egress/compile.h"
#include "model/egress/shorthand.h"
#include "wire/gateway.h"

namespace airlock::wire {
namespace {

// As many of the longest credentials as a document may have, and then rules until it may have no more.
egress::Document largest_document() {
  egress::Document document{.allows_by_default = true};
  const std::string path(egress::kLongestPathPrefix - 1, 'p');
  const std::string spec = fmt::format("{0}@{1}.{1}.{1}.{2}/{3},basic={0},header={0}", std::string(128, 's'),
                                       std::string(63, 'h'), std::string(61, 'h'), path);
  for (size_t i = 0; i < egress::kMostBindings; ++i) {
    must(egress::add_secret(document, spec));
    auto& methods = document.credential_rules.back().methods;
    for (size_t j = 0; j < egress::kMostMethods; ++j) methods.push_back(fmt::format("{:M>32}", j));
  }
  const egress::Destination address{
      .target = must(egress::Range::parse("::/0")), .protocol = egress::Protocol::kUdp, .ports = {65535}};
  document.allow.assign(egress::kMostRules, address);
  const egress::Destination name{.target = must(egress::parse_target("a.test")),
                                 .path_prefixes = {'/' + path}};
  while (egress::check_document(document)) document.deny.push_back(name);
  document.deny.pop_back();
  return document;
}

TEST(GatewaySetup, HoldsTheLargestGrantWithRoomForTheRest) {
  const egress::Document document = largest_document();
  const std::vector<egress::Secret> secrets{
      {.name = std::string(128, 's'), .value = std::string(egress::kLongestSecret, 'v')}};
  const GatewaySetup setup{.grant = {.policy = egress::compile(document),
                                     .ceiling = egress::compile(document),
                                     .credentials = must(egress::compile_credentials(document, secrets))},
                           .certificate = std::string(48 * 1024, 'c')};  // Stands for the platform too.
  EXPECT_GT(must(to_frame(ToGateway{setup})).size(), 960U * 1024);
}

TEST(GatewaySetup, HoldsTheMostHeadersToo) {
  egress::Document document = largest_document();
  const std::string credential(egress::kLongestSocksCredential, 'u');
  const egress::Hostname host = document.credential_rules.at(0).host;
  document.socks = {.host = host, .port = 65535, .username = credential, .password = credential};
  document.resolvers.emplace(egress::kMostResolvers);
  document.header_rules.assign(
      egress::kMostHeaderRules,
      {.target = host, .headers{egress::kMostHeaders, {.value = {{.is_secret = true, .text = "s"}}}}});
  const std::vector<egress::Secret> secrets{{.name = std::string(128, 's'), .value = "v"},
                                            {.name = "s", .value = "v"}};
  std::string& filler = document.header_rules[0].headers[0].name;
  filler.assign(egress::kMostFilledBytes, 'h');
  while (!egress::compile_grant(document, secrets)) filler.resize(filler.size() - 256);

  GatewaySetup setup{.grant = must(egress::compile_grant(document, secrets)),
                     .certificate = std::string(48 * 1024, 'c')};
  setup.grant.ceiling = setup.grant.policy;
  EXPECT_TRUE(to_frame(ToGateway{setup}));
}

}  // namespace
}  // namespace airlock::wire
