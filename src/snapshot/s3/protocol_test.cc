// Settings, signatures, replies and credentials.
#include "base/crypto.h"
#include "model/time_text.h"
#include "snapshot/s3/credential_source.h"
#include "snapshot/s3/curl_library.h"
#include "snapshot/test_server.h"

namespace airlock::snapshot::s3 {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

std::string signed_like_aws(Request request) {
  request.headers["host"] = "examplebucket.s3.amazonaws.com";
  request.headers["x-amz-content-sha256"] = sha256(request.body);
  sign(request, {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", ""}, "us-east-1",
       parse_time("2013-05-24T00:00:00Z").value());
  return request.headers.at("authorization");
}

// The four examples of "Signature Calculations for the Authorization Header" in S3's API reference.
TEST(S3Signature, MatchesThePublishedExamples) {
  EXPECT_EQ(signed_like_aws({.path = "/test.txt", .headers = {{"range", "bytes=0-9"}}}),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  EXPECT_THAT(signed_like_aws({.method = "PUT",
                               .path = "/test$file.text",
                               .headers = {{"date", "Fri, 24 May 2013 00:00:00 GMT"},
                                           {"x-amz-storage-class", "REDUCED_REDUNDANCY"}},
                               .body = "Welcome to Amazon S3."}),
              EndsWith("98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"));
  EXPECT_THAT(signed_like_aws({.query = {{"lifecycle", ""}}}),
              EndsWith("fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"));
  EXPECT_THAT(signed_like_aws({.query = {{"prefix", "J"}, {"max-keys", "2"}}}),
              EndsWith("34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

// As botocore's S3SigV4Auth signs them.
TEST(S3Signature, MatchesTheSdksForAListingAndAConditionalDelete) {
  EXPECT_THAT(signed_like_aws({.query = {{"list-type", "2"},
                                         {"encoding-type", "url"},
                                         {"prefix", "a/packs/"},
                                         {"continuation-token", "1u+/é ~*=="}}}),
              EndsWith("11b99eb89fc53d469424d68c606bfacfb81a0a64d34e8b91c47f145a59acd77f"));
  EXPECT_THAT(
      signed_like_aws(
          {.method = "DELETE", .path = "/a/manifests/61.snap_1", .headers = {{"if-match", "\"0123-2\""}}}),
      EndsWith("b4389c56b897a6f42cfb645bd34e1c82cd6efaa3f6215e9487de1814573cb8a4"));
}

// These only read settings: nothing is sent.
Result<Settings> settings_of(BucketOptions options, Fields variables = {}) {
  variables.insert({{"AWS_ACCESS_KEY_ID", "access"}, {"AWS_SECRET_ACCESS_KEY", "hidden"}});
  options.environment = std::move(variables);
  return read_settings(options);
}

std::string address_of(BucketOptions options, Fields variables = {}) {
  const Settings settings = must(settings_of(std::move(options), std::move(variables)));
  return settings.origin.text() + settings.root + "/" + settings.prefix;
}

TEST(S3Settings, PutTheBucketInTheHostOnAwsAndInThePathElsewhere) {
  EXPECT_EQ(address_of({.url = "s3://pail"}), "https://pail.s3.us-east-1.amazonaws.com/");
  EXPECT_EQ(address_of({.url = "s3://pail/a/b", .region = "eu-west-1"}, {{"AWS_REGION", "other"}}),
            "https://pail.s3.eu-west-1.amazonaws.com/a/b/");
  EXPECT_EQ(address_of({.url = "s3://my.pail/"}, {{"AWS_DEFAULT_REGION", "cn-north-1"}}),
            "https://s3.cn-north-1.amazonaws.com.cn/my.pail/");
  EXPECT_EQ(address_of({.url = "s3://pail", .region = "eusc-de-east-1"}),
            "https://pail.s3.eusc-de-east-1.amazonaws.eu/");
  EXPECT_EQ(address_of({.url = "s3://pail/a", .endpoint = "http://[::1]:9000/"}),
            "http://[::1]:9000/pail/a/");
  EXPECT_EQ(address_of({.url = "s3://pail"}, {{"AWS_ENDPOINT_URL_S3", "https://s3.test:443"}}),
            "https://s3.test/pail/");
}

TEST(S3Settings, ThatAreWrongAreRefusedByNameAndNotRepeated) {
  const auto refused = [](std::string_view name) {
    return AllOf(FailsWith(Code::kInvalid, name), Not(FailsWith(Code::kInvalid, "hidden")));
  };
  for (const std::string url : {"", "pail", "s3://", "s3://ab", "s3://Pail", "s3://-pail",
                                "s3://a:hidden@pail", "s3://pail//a", "s3://pail/..", "s3://pail/a?b"}) {
    EXPECT_THAT(settings_of({.url = url}), refused("--bucket")) << url;
  }
  EXPECT_TRUE(settings_of({.url = "s3://pail/" + std::string(512, 'p')}));
  EXPECT_THAT(settings_of({.url = "s3://pail/" + std::string(513, 'p')}), refused("--bucket"));
  for (const std::string endpoint :
       {"", "s3.test", "ftp://s3.test", "https://", "http://a:hidden@s3.test", "http://s3.test/path",
        "http://s3.test:0", "http://s3.test:65536", "http://[::1"}) {
    EXPECT_THAT(settings_of({.url = "s3://pail", .endpoint = endpoint}), refused("--s3-endpoint"))
        << endpoint;
  }
  EXPECT_THAT(settings_of({.url = "s3://pail", .region = "a.test/"}), refused("--s3-region"));
  for (const auto& [name, value] :
       Fields{{"AWS_SECRET_ACCESS_KEY", ""}, {"AWS_SESSION_TOKEN", "hidden\r\nx: y"}}) {
    EXPECT_THAT(settings_of({.url = "s3://pail"}, {{name, value}}), refused(name));
  }
  EXPECT_THAT(read_settings({.url = "s3://pail", .environment = Fields{{"AWS_ROLE_ARN", "role"}}}),
              refused("AWS_WEB_IDENTITY_TOKEN_FILE"));
}

TEST(S3Replies, AreTakenOnlyWhole) {
  const std::string entry =
      "<Contents><Key>a&amp;b%2f%2z%2E%2</Key><ETag>&#34;e&#34;</ETag><Size>5</Size>"
      "<LastModified>2030-01-01T00:00:00.000Z</LastModified></Contents>";
  const auto page = [](const std::string& inside) {
    return parse_page("<ListBucketResult xmlns='x'>" + inside + "</ListBucketResult>");
  };
  const std::string last = "<IsTruncated>false</IsTruncated>";
  const BlobInfo object = page(entry + last).value().objects.at(0);
  EXPECT_EQ(std::tie(object.name, object.size, object.version), std::tuple("a&b/%2z.%2", 5U, "\"e\""));
  EXPECT_EQ(object.stored_at, parse_time("2030-01-01T00:00:00Z"));

  EXPECT_FALSE(page(entry));
  EXPECT_FALSE(page(entry + "<IsTruncated>true</IsTruncated>"));
  EXPECT_FALSE(page(last + "<Contents><Key>a</Key><Size>5</Size></Contents>"));
  EXPECT_FALSE(parse_page("<ListBucketResult>" + last + entry));
  EXPECT_EQ(parse_error_code("<!DOCTYPE a [<!ENTITY b 'C'>]><Error><Code>&b;</Code></Error>"), "");
  EXPECT_EQ(parse_error_code("<Error><Code>two words</Code></Error>"), "");
}

TEST(S3Credentials, SendASessionTokenSigned) {
  TestServer server;
  BucketOptions options = server.options();
  (*options.environment)["AWS_SESSION_TOKEN"] = "token";
  must(open_bucket(options));
  const Asked asked = server.take_requests().at(0);
  EXPECT_EQ(asked.headers.at("x-amz-security-token"), "token");
  EXPECT_THAT(asked.headers.at("authorization"), HasSubstr("x-amz-date;x-amz-security-token,"));
}

struct S3WebIdentity : testing::Test {
  S3WebIdentity() {
    must(replace_file(dir / "token", "secret-jwt+1\n", 0600));
    options.environment = {{{"AWS_ROLE_ARN", "arn:aws:iam::1:role/r"},
                            {"AWS_WEB_IDENTITY_TOKEN_FILE", dir / "token"},
                            {"AWS_ENDPOINT_URL_STS", sts.url()}}};
    grant_until(start + 1h);
  }

  void grant_until(Time expiry) {
    sts.follow([=, this](Asked&) {
      return Answer{200, fmt::format("<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult>"
                                     "<Credentials><SessionToken>token{0}</SessionToken><SecretAccessKey>s"
                                     "</SecretAccessKey><Expiration>{1}</Expiration><AccessKeyId>key{0}"
                                     "</AccessKeyId></Credentials></AssumeRoleWithWebIdentityResult>"
                                     "</AssumeRoleWithWebIdentityResponse>",
                                     ++grants, format_time(expiry))};
    });
  }

  const Time start = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const TempDir dir;
  std::atomic<int> grants = 0;
  TestServer sts;
  TestServer server;
  BucketOptions options = server.options();
  Transport transport{*must(load_curl()), std::nullopt, 10s};
};

TEST_F(S3WebIdentity, IsRenewedHalfWayWithTheTokenOfThatTimeAndOutlastsAFailingSts) {
  CredentialSource source{must(read_settings(options)).identity, transport};
  EXPECT_EQ(must(source.get(start)).access_key, "key1");
  EXPECT_EQ(must(source.get(start + 30min - 1s)).access_key, "key1");
  EXPECT_EQ(
      sts.take_requests().at(0).body,
      "Action=AssumeRoleWithWebIdentity&RoleArn=arn%3Aaws%3Aiam%3A%3A1%3Arole%2Fr&RoleSessionName=airlock&"
      "Version=2011-06-15&WebIdentityToken=secret-jwt%2B1");

  must(replace_file(dir / "token", "rotated", 0600));
  grant_until(start + 90min);
  EXPECT_EQ(must(source.get(start + 30min)).access_key, "key2");
  EXPECT_THAT(sts.take_requests().at(0).body, EndsWith("=rotated"));

  sts.follow([](Asked&) { return Answer{503}; });
  for (const Duration age : {90min - 2s, 90min - 1s})
    EXPECT_EQ(must(source.get(start + age)).access_key, "key2");
  EXPECT_THAT(sts.take_requests(), SizeIs(1));
  EXPECT_THAT(source.get(start + 90min), FailsWith(Code::kUnavailable, "503"));
  grant_until(start + 3h);
  EXPECT_EQ(must(source.get(start + 90min)).access_key, "key3");
}

TEST_F(S3WebIdentity, IsAskedForOnceByManyThreads) {
  CredentialSource source{must(read_settings(options)).identity, transport};
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread{[&] { EXPECT_TRUE(source.get(start)); }};
  threads.clear();
  EXPECT_EQ(grants, 1);
}

TEST_F(S3WebIdentity, IsRenewedAtOnceIfTheBucketSaysThatItHasExpired) {
  const auto blobs = must(open_bucket(options));
  server.follow([](Asked& asked) -> std::optional<Answer> {
    if (asked.headers["x-amz-security-token"] == "token1") return Answer::error(400, "ExpiredToken");
    EXPECT_THAT(asked.headers["authorization"], HasSubstr("Credential=key2/"));
    return std::nullopt;
  });
  EXPECT_TRUE(blobs->list("f/"));
}

TEST_F(S3WebIdentity, IsRenewedIfAHeadIsRefusedWithoutAWord) {
  const auto blobs = must(open_bucket(options));
  server.follow([](Asked& asked) {
    return asked.headers["x-amz-security-token"] == "token1" ? std::optional{Answer{400}} : std::nullopt;
  });
  EXPECT_EQ(must(blobs->size_of("f/a")), 0);
}

TEST_F(S3WebIdentity, ThatIsRefusedOrUnreadableIsAnErrorThatNamesItsVariable) {
  sts.follow([](Asked& asked) {
    return Answer{400, "<ErrorResponse><Error><Code>InvalidIdentityToken</Code><Message>" +
                           asked.body.substr(asked.body.rfind('=')) + "</Message></Error></ErrorResponse>"};
  });
  EXPECT_THAT(open_bucket(options),
              AllOf(FailsWith(Code::kUnavailable, "InvalidIdentityToken; check AWS_ROLE_ARN"),
                    Not(FailsWith(Code::kUnavailable, "secret-"))));
  must(remove_tree(dir / "token"));
  EXPECT_THAT(open_bucket(options), FailsWith(Code::kUnavailable, "AWS_WEB_IDENTITY_TOKEN_FILE: "));
  EXPECT_THAT(server.take_requests(), SizeIs(0));
}

}  // namespace
}  // namespace airlock::snapshot::s3
