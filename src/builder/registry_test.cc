#include "builder/registry.h"

#include <rapidcheck.h>

#include "base/test_support.h"
#include "builder/test_images.h"
#include "model/builder_calls.h"

namespace airlock::builder {
namespace {

using testing::ElementsAre;
using testing::Pair;

std::string reply(int status, std::string_view headers = "", std::string_view body = "") {
  return fmt::format("HTTP/1.1 {} Words\r\n{}{}\r\n{}", status, headers, headers.empty() ? "" : "\r\n", body);
}
std::string ok(std::string_view body) { return reply(200, "", body); }
std::string redirect(std::string_view to) { return reply(307, fmt::format("Location: {}", to)); }

constexpr const char* kTag = "https://r.test/v2/app/manifests/1";
constexpr const char* kTokenUrl = "https://auth.test/token?service=r&scope=repository%3Aapp%3Apull";
constexpr const char* kChallenge = R"(WWW-Authenticate: Bearer realm="https://auth.test/token",service="r")";

class Pull : public testing::Test {
 protected:
  Pull() { serve_image(config_of("layer"), {descriptor_of("layer", kLayerType)}); }

  void serve_image(const std::string& config, const std::vector<std::string>& layers) {
    manifest = manifest_of(config, layers);
    config_url = "https://r.test/v2/app/blobs/" + digest_of(config);
    web[config_url] = ok(config);
    web[kTag] = web["https://r.test/v2/app/manifests/" + digest_of(manifest)] = ok(manifest);
  }

  void require_token() {
    needed = "Authorization: Bearer t0ken";
    web[kTokenUrl] = ok(R"({"access_token":"t0ken"})");
  }

  Result<Reply> answer(const WebUrl& url, const std::vector<std::string>& headers) {
    const bool has_token = std::ranges::count(headers, needed) > 0;
    seen.push_back(url.authority() + (has_token ? " with the token" : ""));
    if (!needed.empty() && url.authority() == guarded && !has_token && url.target != "/v2/") {
      return read_reply(input_from(refusal));
    }
    if (const auto rest = web.find(url.text() + " " + (headers.size() > 1 ? headers[1] : ""));
        rest != web.end()) {
      return read_reply(input_from(rest->second));
    }
    return read_reply(input_from(web.contains(url.text()) ? web[url.text()] : reply(404)));
  }

  Registry registry(std::string_view reference = "r.test/app:1") {
    return {must(ImageRef::parse(reference)), has_login, std::bind_front(&Pull::answer, this), session};
  }
  Result<Image> resolve() { return registry().resolve(); }

  std::map<std::string, std::string> web;  // By URL, or by that and a Range header.
  std::string needed;
  std::string guarded = "r.test";
  std::string refusal = reply(401, kChallenge);
  std::vector<std::string> seen;
  std::string manifest;
  std::string config_url;
  bool has_login = false;
  Registry::Session session;
};

TEST_F(Pull, GivesTheLayersAndDefaults) {
  const Image image = must(resolve());
  EXPECT_EQ(image.digest, digest_of(manifest));
  EXPECT_THAT(image.layers, ElementsAre(Blob{.digest = digest_of("layer"), .size = 5}));
  EXPECT_EQ(image.defaults.user, "app");
}

TEST_F(Pull, ChoosesAmd64AndNamesAnyOtherArchitecture) {
  web[kTag] = ok(index_of({descriptor_for("a", "arm64"), descriptor_for(manifest, "amd64")}));
  EXPECT_EQ(must(resolve()).digest, digest_of(manifest));
  web[kTag] = ok(index_of({descriptor_for("a", "arm64"), descriptor_for("b", "s390x")}));
  EXPECT_THAT(resolve(), FailsWith(Code::kUnsupported, "is for linux/arm64, linux/s390x,"));
  serve_image(config_of("layer", "riscv64"), {});
  EXPECT_THAT(resolve(), FailsWith(Code::kUnsupported, "is for linux/riscv64,"));
}

TEST_F(Pull, PassesOverWhatAnIndexHasBesideItsImage) {
  const std::string amd64 = R"(,"platform":{"os":"linux","architecture":"amd64"})";
  web[kTag] = ok(index_of({descriptor_of("a", "application/xml", amd64),
                           descriptor_of("b", "", amd64 + R"(,"artifactType":"application/spdx+json")"),
                           descriptor_of("c", "", R"(,"platform":{"os":"unknown","architecture":"unknown"})"),
                           descriptor_of("of no platform"), descriptor_for(manifest, "amd64"),
                           descriptor_for("a later one", "amd64")}));
  EXPECT_EQ(must(resolve()).digest, digest_of(manifest));
}

TEST_F(Pull, ChoosesTheVariantThatNeedsLeastOfTheCpu) {
  const auto variant = [](std::string_view bytes, std::string_view level) {
    return descriptor_of(
        bytes, "",
        fmt::format(R"(,"platform":{{"os":"linux","architecture":"amd64","variant":"{}"}})", level));
  };
  for (const std::string& best : {variant(manifest, "v2"), descriptor_for(manifest, "x86_64")}) {
    web[kTag] = ok(index_of({variant("a", "v3"), best}));
    EXPECT_EQ(must(resolve()).digest, digest_of(manifest));
  }
}

TEST_F(Pull, TakesTheTypesThatEarlyDockersGaveAConfiguration) {
  for (const char* const type : {"application/octet-stream", "text/html"}) {
    web[kTag] =
        ok(fmt::format(R"({{"schemaVersion":2,"config":{}}})", descriptor_of(config_of("layer"), type)));
    EXPECT_EQ(must(resolve()).defaults.user, "app");
  }
}

TEST_F(Pull, VerifiesEachPartThatADigestNames) {
  const std::string digest = digest_of(manifest);
  web[config_url].back() = ' ';
  EXPECT_THAT(resolve(), FailsWith(Code::kInvalid, "it is corrupt"));
  web["https://r.test/v2/app/manifests/" + digest].back() = ' ';
  EXPECT_THAT(registry("r.test/app@" + digest).resolve(),
              FailsWith(Code::kInvalid, digest + ": it is corrupt"));
  web[kTag] = ok(index_of({descriptor_of(manifest)}));
  EXPECT_THAT(resolve(), FailsWith(Code::kInvalid, digest + ": it is corrupt"));
}

TEST_F(Pull, BoundsLayersAndJson) {
  std::vector layers(builder_calls::kMostLayers, descriptor_of("layer", kLayerType));
  serve_image("{}", layers);
  EXPECT_TRUE(resolve());
  layers.push_back(layers[0]);
  serve_image("{}", layers);
  EXPECT_THAT(resolve(), FailsWith(Code::kTooLarge, "at most 256 layers"));

  serve_image("{}", {});
  web[kTag].append(kLargestJson - manifest.size(), ' ');
  EXPECT_TRUE(resolve());
  web[kTag] += ' ';
  EXPECT_THAT(resolve(), FailsWith(Code::kTooLarge, "the manifest of r.test/app:1"));
}

TEST_F(Pull, NamesWhatIsNotAnImageThatCanBeUsed) {
  serve_image("{}", {descriptor_of("layer", "application/vnd.oci.image.layer.v1.tar+encrypted")});
  EXPECT_THAT(resolve(), FailsWith(Code::kUnsupported, "tar+encrypted"));
  serve_image("{}", {R"({"mediaType":"a.tar","size":1,"digest":"sha256:../../x"})"});
  EXPECT_THAT(resolve(), FailsWith(Code::kUnsupported, "only SHA-256"));
  serve_image(R"({"config":{"User":"a\u0000b"}})", {});
  EXPECT_THAT(resolve(), FailsWith(Code::kInvalid, "NUL"));
  web[kTag] = ok(R"({"schemaVersion":1})");
  EXPECT_THAT(resolve(), FailsWith(Code::kUnsupported, "schema 1"));
  web[kTag] = ok(R"({"config":{"mediaType":"helm"}})");
  EXPECT_THAT(resolve(), FailsWith(Code::kUnsupported, "not a container image"));
}

TEST_F(Pull, FetchesOneTokenAndShowsItOnlyToTheRegistry) {
  require_token();
  web["https://r.test:8443/c"] = web[config_url];
  web["https://cdn.test/a/b"] = redirect("//r.test:8443/c");
  web[config_url] = redirect("https://cdn.test/a/b");
  must(resolve());
  EXPECT_THAT(seen, ElementsAre("r.test", "auth.test", "r.test with the token", "r.test with the token",
                                "cdn.test", "r.test:8443"));
}

TEST_F(Pull, AsksTheRootForAChallengeThatARefusalLacks) {
  require_token();
  web["https://r.test/v2/"] = reply(401, std::string{kChallenge} + R"(,scope="repository:user/image:pull")");
  for (const int status : {401, 403, 404}) {
    refusal = reply(status);
    session = {};
    has_login = false;
    EXPECT_EQ(resolve().has_value(), status == 401);
    has_login = true;
    EXPECT_EQ(must(registry().find_login_url()).value().text(), "https://auth.test/token");
    EXPECT_TRUE(resolve()) << status;
  }
  web["https://cdn.test/"] = web["https://r.test/v2/"];
  web["https://r.test/v2/"] = redirect("https://cdn.test/");
  EXPECT_FALSE(must(registry().find_login_url()));
}

TEST_F(Pull, ARegistryThatAnotherRedirectsToGetsATokenOnlyWhereThereIsNoLogin) {
  require_token();
  guarded = "real.test";
  web["https://real.test/m"] = web[kTag];
  web[kTag] = redirect("https://real.test/m");
  must(resolve());
  EXPECT_THAT(seen, ElementsAre("r.test", "real.test", "auth.test", "real.test with the token", "r.test"));

  seen.clear();
  has_login = true;
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "a login is not passed on"));
  EXPECT_THAT(seen, ElementsAre("r.test", "real.test"));
}

TEST_F(Pull, ABlobThatBreaksOffIsResumedWhereverTheRegistryRedirects) {
  web["https://r.test/v2/app/blobs/sha256:1"] = redirect("https://cdn.test/1");
  web["https://cdn.test/1"] = reply(200, "Content-Length: 5", "lay");
  web["https://cdn.test/1 Range: bytes=3-"] = reply(206, "Content-Range: bytes 3-4/5", "er");
  Registry source = registry();
  EXPECT_EQ(must(read_all(must(source.open_blob("sha256:1")), 100, "")), "layer");
}

TEST_F(Pull, ReplacesATokenThatHasExpired) {
  require_token();
  session.token = "old";
  EXPECT_TRUE(resolve());
}

TEST_F(Pull, ATokenCannotAddAHeader) {
  require_token();
  web[kTokenUrl] = ok(R"({"token":"a\r\nb: c"})");
  EXPECT_THAT(resolve(), FailsWith(Code::kUnavailable, "auth.test gave no token"));
}

TEST_F(Pull, ReportsWhereOnlyTheRegistryItselfWantsALogin) {
  const std::string basic = reply(401, R"(Www-Authenticate: Basic realm="https://elsewhere.test")");
  EXPECT_FALSE(must(registry().find_login_url()));
  web[kTag] = basic;
  EXPECT_EQ(must(registry().find_login_url())->text(), "https://r.test/v2/app");
  web[kTag] = redirect("https://cdn.test/");
  web["https://cdn.test/"] = basic;
  EXPECT_FALSE(must(registry().find_login_url()));
  require_token();
  EXPECT_EQ(must(registry().find_login_url())->text(), "https://auth.test/token");
}

TEST_F(Pull, ARedirectMayNotGoRoundOrTakeATagOutOfTls) {
  web[kTag] = redirect("1");
  EXPECT_THAT(resolve(), FailsWith(Code::kUnavailable, "redirects more than 10 times"));
  web[kTag] = redirect("http://cdn.test/");
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "cdn.test, without TLS"));
  web[kTag] = redirect("file:///etc/passwd");
  EXPECT_THAT(resolve(), FailsWith(Code::kUnavailable, "not a URL"));
}

TEST_F(Pull, ATagKeepsItsTlsThroughTheChallengeOfAnotherRegistry) {
  require_token();
  guarded = "real.test";
  web["http://cdn.test/"] = web[kTag];
  web[kTag] = redirect("https://real.test/manifests/sha256:1");
  web["https://real.test/manifests/sha256:1"] = redirect("http://cdn.test/");
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "cdn.test, without TLS"));
}

TEST_F(Pull, OnlyLoopbackIsAskedWithoutTls) {
  web["http://localhost:5000/v2/app/manifests/1"] = web["http://r.test/v2/app/manifests/1"] = reply(429);
  EXPECT_TRUE(resolve());
  session = {};
  EXPECT_THAT(registry("localhost:5000/app:1").resolve(),
              FailsWith(Code::kExhausted, "the rate limit of localhost:5000"));
  session = {};
  web["http://localhost:5000/v2/app/manifests/1"] = reply(400);
  EXPECT_THAT(registry("localhost:5000/app:1").resolve(), FailsWith(Code::kNotFound, "does not have"));
  EXPECT_EQ(session.is_secure, true);
}

TEST_F(Pull, ErrorsNameTheirCause) {
  web[kTag] = reply(404, "", R"({"errors":[{"message":"manifest unknown"}]})");
  EXPECT_THAT(resolve(), FailsWith(Code::kNotFound, "image or tag r.test/app:1 (404: manifest unknown)"));
  web[kTag] = reply(403, "X-Airlock-Rule: platform: private address");
  EXPECT_THAT(resolve(),
              FailsWith(Code::kForbidden,
                        "(platform: private address); to allow it, start the server with --reachable"));
  web[kTag] = reply(502, "", "Airlock could not reach r.test: its certificate is not trusted\n");
  EXPECT_THAT(resolve(), FailsWith(Code::kUnavailable, "--upstream-ca"));
  web[kTag] = redirect("https://cdn.test/");
  web["https://cdn.test/"] = reply(403);
  EXPECT_THAT(resolve(),
              FailsWith(Code::kForbidden, "r.test redirects to cdn.test, which refused the image"));
  web[kTag] = reply(401);
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "or needs credentials"));
  has_login = true;
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "r.test refused the credentials"));
  require_token();
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "the credentials may not pull it"));
  web[kTokenUrl] = reply(401);
  session = {};
  EXPECT_THAT(resolve(), FailsWith(Code::kForbidden, "auth.test refused the credentials"));
}

TEST(Challenge, BearerComesFirstAndValuesMayHoldCommas) {
  const auto challenge =
      Challenge::parse(R"(Basic realm="b", BEARER Realm="a\"b" , scope="x:pull,push",n=1)");
  ASSERT_TRUE(challenge);
  EXPECT_THAT(challenge->parameters,
              ElementsAre(Pair("n", "1"), Pair("realm", "a\"b"), Pair("scope", "x:pull,push")));
  EXPECT_FALSE(Challenge::parse("Negotiate abc=="));
}

TEST(Reply, IsTheSameHoweverItIsCut) {
  const std::string whole = reply(103) + reply(200, "A: 1\r\na: 2", "body\r\n\r\n");
  EXPECT_TRUE(rc::check([&] {
    std::string_view rest = whole;
    Reply read = must(read_reply([&] {
      const std::string_view piece = rest.substr(0, *rc::gen::inRange<size_t>(1, 30));
      rest.remove_prefix(piece.size());
      return piece;
    }));
    RC_ASSERT(read.status == 200 && read.header("a") == "1, 2");
    RC_ASSERT(must(read_all(read.body, 100, "")) == "body\r\n\r\n");
  }));
}

TEST(Reply, ABodyHasTheLengthThatItsHeadGives) {
  const auto body = [](std::string_view sent) {
    return read_all(must(read_reply(input_from(reply(200, "Content-Length: 4", sent)))).body, 100, "");
  };
  EXPECT_EQ(must(body("body and more")), "body");
  EXPECT_THAT(body("bod"), FailsWith(Code::kUnavailable, "broke off"));
}

TEST(Reply, AnEndlessHeadIsRefused) {
  EXPECT_THAT(read_reply([] { return std::string_view{"HTTP/1.1 100 Go on\r\n\r\n"}; }),
              FailsWith(Code::kUnavailable, "too long"));
}

}  // namespace
}  // namespace airlock::builder
