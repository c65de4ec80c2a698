#include "api/e2b/envd/signature.h"

#include "base/crypto.h"
#include "base/test_support.h"

namespace airlock::api::e2b::envd {
namespace {

std::string sign(std::string_view text) { return "v1_" + to_base64(*from_hex(sha256(text))).substr(0, 43); }

Result<Signature> parse(std::string method, std::vector<http::Field> query) {
  return Signature::parse({.method = std::move(method), .query = std::move(query)});
}

bool fits(std::string method, std::vector<http::Field> query) {
  const auto signature = parse(std::move(method), std::move(query));
  return signature && signature->is_made_with("tok");
}

TEST(Signature, IsWhatTheClientsCompute) {
  const auto signature =
      must(parse("GET", {{"path", "/a b"}, {"signature", "v1_dgCJhR1eFbOEacKLrakWIrQZDgxJ2zP38eGtFIbZ9+8"}}));
  EXPECT_TRUE(signature.is_made_with("tok"));
  EXPECT_FALSE(signature.is_made_with("tol"));
  EXPECT_FALSE(signature.is_expired(Time::max()));
}

TEST(Signature, CoversThePathTheOperationTheUserAndTheExpiry) {
  const std::vector<http::Field> query{{"signature", sign("a:read:bob:tok:100")},
                                       {"path", "a"},
                                       {"username", "bob"},
                                       {"signature_expiration", "100"}};
  EXPECT_TRUE(fits("GET", query));
  EXPECT_FALSE(fits("POST", query));
  for (size_t i = 0; i < query.size(); ++i) {
    auto changed = query;
    changed[i].value += "0";
    EXPECT_FALSE(fits("GET", changed)) << query[i].name;
    changed.erase(changed.begin() + static_cast<ptrdiff_t>(i));
    EXPECT_FALSE(fits("GET", changed)) << query[i].name;
  }
}

TEST(Signature, OfAPathWithColonsIsGoodForNothingElse) {
  const std::string signature = sign("a:write::read::tok");
  EXPECT_TRUE(fits("GET", {{"signature", signature}, {"path", "a:write:"}}));
  EXPECT_FALSE(fits("POST", {{"signature", signature}, {"path", "a"}, {"username", ":read:"}}));
}

TEST(Signature, LastsThroughItsLastSecond) {
  const auto signature = must(parse("GET", {{"signature", sign("")}, {"signature_expiration", "100"}}));
  EXPECT_FALSE(signature.is_expired(Time{100'999ms}));
  EXPECT_TRUE(signature.is_expired(Time{101s}));
}

TEST(Signature, HashesNoPathThatTheGuestWouldRefuse) {
  EXPECT_TRUE(parse("GET", {{"signature", sign("")}, {"path", std::string(4096, 'a')}}));
  EXPECT_FALSE(parse("GET", {{"signature", sign("")}, {"path", std::string(4097, 'a')}}));
}

}  // namespace
}  // namespace airlock::api::e2b::envd
