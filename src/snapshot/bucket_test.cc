// The bucket against a server that misbehaves on cue, and against a real one if there is one.
#include <future>

#include "snapshot/test_rig.h"
#include "snapshot/test_server.h"

namespace airlock::snapshot {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::UnorderedElementsAre;

Result<> put(Blobs& blobs, std::vector<Blob> some) { return blobs.put(some); }

Result<std::string> get(Blobs& blobs, const std::string& name, uint64_t offset = 0, size_t size = 100) {
  std::string bytes(size, '\0');
  TRY(const size_t count, blobs.get(name, offset, bytes));
  return bytes.substr(0, count);
}

void expect_to_keep_blobs(Blobs& blobs) {
  const std::string large = noise(1, 5 * kMiB);
  must(put(blobs, {{"f/a.1", "0123456789"}, {"f/a.2", large}, {"f/b", "x"}, {"g/empty", ""}}));
  EXPECT_EQ(must(get(blobs, "f/a.1", 2, 3)), "234");
  EXPECT_EQ(must(get(blobs, "f/a.1", 8)), "89");
  EXPECT_EQ(must(get(blobs, "f/a.1", 11)), "");
  EXPECT_EQ(must(get(blobs, "g/empty")), "");
  EXPECT_TRUE(must(get(blobs, "f/a.2", 1, 6 * kMiB)) == large.substr(1));
  EXPECT_THAT(get(blobs, "f/none"), FailsWith(Code::kNotFound, "f/none"));
  EXPECT_THAT(get(blobs, "f/../x"), FailsWith(Code::kInvalid, "not the name of a blob"));

  for (const std::string& content : {std::string{"0123456789"}, large}) {
    EXPECT_THAT(put(blobs, {{"f/a.1", content}, {"f/last", "x"}}), FailsWith(Code::kAlreadyExists, "f/a.1"));
  }
  EXPECT_EQ(must(blobs.size_of("f/a.1")), 10);
  EXPECT_EQ(must(blobs.size_of("f/last")), 0);
  EXPECT_THAT(must(blobs.list("f/a.")), UnorderedElementsAre("f/a.1", "f/a.2"));
  EXPECT_THAT(must(blobs.list("f/")), SizeIs(3));
  EXPECT_THAT(must(blobs.describe("f/", 1)), SizeIs(1));
  EXPECT_EQ(must(blobs.describe("f/a.2")).at(0).size, large.size());
  EXPECT_EQ(must(blobs.remove(std::vector<std::string>{"f/a.1", "f/a.2", "f/none", "f/b", "g/empty"})),
            large.size() + 11);
  EXPECT_THAT(must(blobs.list("f/")), IsEmpty());
  EXPECT_THAT(must(blobs.list(kProbes)), IsEmpty());
}

struct RealBucket : testing::Test {
  void SetUp() override {
    if (!uses_bucket()) GTEST_SKIP() << "AIRLOCK_TEST_S3 is not set";
  }
};

TEST_F(RealBucket, KeepsBlobs) { expect_to_keep_blobs(*must(open_bucket(new_test_bucket()))); }

TEST_F(RealBucket, ListsMoreThanAPageWithTimesAndVersions) {
  const auto blobs = must(open_bucket(new_test_bucket()));
  std::vector<Blob> many(1001);
  std::vector<std::string> names(many.size());
  for (size_t i = 0; i < many.size(); ++i) many[i].name = names[i] = fmt::format("f/{:04}", i);
  must(blobs->put(many));
  EXPECT_EQ(must(blobs->list("f/")), names);

  const BlobInfo before = must(blobs->describe("f/0000")).at(0);
  EXPECT_LT(std::chrono::abs(before.stored_at - std::chrono::system_clock::now()), 1h);
  must(blobs->remove(std::span{names}.first(1)));
  must(put(*blobs, {{"f/0000", "other"}}));
  EXPECT_NE(must(blobs->describe("f/0000")).at(0).version, before.version);
}

TEST_F(RealBucket, RefusesAWrongSecretByItsVariable) {
  BucketOptions options = new_test_bucket();
  options.environment = {
      {{"AWS_ACCESS_KEY_ID", std::getenv("AWS_ACCESS_KEY_ID")}, {"AWS_SECRET_ACCESS_KEY", "no"}}};
  EXPECT_THAT(open_bucket(options), FailsWith(Code::kUnavailable, "403 SignatureDoesNotMatch; check AWS_"));
}

struct Bucket : testing::Test {
  std::unique_ptr<Blobs> open() {
    auto blobs = must(open_bucket(options));
    server.take_requests();
    return blobs;
  }

  // So little that a busy machine may not even get through the start: hence the turns.
  std::unique_ptr<Blobs> open_impatient() {
    options.patience = 200ms;
    for (int turn = 0; turn < 100; ++turn) {
      if (auto blobs = open_bucket(options)) return *std::move(blobs);
    }
    return open();
  }

  void always(const Answer& answer) {
    server.follow([=](Asked&) { return answer; });
  }

  TestServer server;
  BucketOptions options = server.options();
};

TEST_F(Bucket, KeepsBlobsUnderItsPrefix) {
  options.url = "s3://pail/one/Two/";
  expect_to_keep_blobs(*open());
  for (const Asked& asked : server.take_requests()) {
    EXPECT_TRUE(asked.path.starts_with("/pail/one/Two/") ||
                asked.query.at("prefix").starts_with("one%2FTwo%2F"));
  }
}

TEST_F(Bucket, UsesOneConnectionForRequestsInTurn) {
  const auto blobs = open();
  must(put(*blobs, {{"f/a", "1"}}));
  for (int i = 0; i < 5; ++i) must(get(*blobs, "f/a"));
  EXPECT_EQ(server.connections(), 1);
}

TEST_F(Bucket, PutsAllButTheLastSideBySideAndTheLastAfterThem) {
  const auto blobs = open();
  std::promise<void> second;
  server.follow([&, arrived = second.get_future().share()](Asked& asked) -> std::optional<Answer> {
    if (asked.path == "/pail/f/2") second.set_value();
    if (asked.path == "/pail/f/1") EXPECT_EQ(arrived.wait_for(5s), std::future_status::ready);
    if (asked.path == "/pail/f/last") EXPECT_EQ(server.play_s3({.path = "/pail/f/1"}).status, 200);
    return std::nullopt;
  });
  must(put(*blobs, {{"f/1", "1"}, {"f/2", "2"}, {"f/last", "3"}}));
}

TEST_F(Bucket, TriesAgainAfterWhatMayPassAndAsksForLeaveBeforeEachWrite) {
  int asked_leave = 0;
  options.may_write = [&]() -> Result<> {
    if (++asked_leave > 4) return fail(Code::kConflict, "no lease");
    return {};
  };
  const auto blobs = open();
  std::vector answers{Answer::error(503, "SlowDown"), Answer::error(409, "ConditionalRequestConflict"),
                      Answer::error(400, "RequestTimeout")};
  std::atomic<size_t> turn = 0;
  server.follow(
      [&](Asked&) { return turn < answers.size() ? std::optional{answers[turn++]} : std::nullopt; });
  must(put(*blobs, {{"f/a", "1"}}));
  EXPECT_EQ(asked_leave, 4);

  EXPECT_THAT(put(*blobs, {{"f/b", "1"}}), FailsWith(Code::kConflict, "no lease"));
  EXPECT_THAT(blobs->remove(std::array<std::string, 1>{"f/a"}), FailsWith(Code::kConflict, "no lease"));
  EXPECT_THAT(must(blobs->list("f/")), UnorderedElementsAre("f/a"));
}

TEST_F(Bucket, TakesAPutWhoseAnswerWasLostForDoneOnlyIfItFindsItsOwnBytes) {
  const auto blobs = open();
  for (const int status : {Answer::kHangUp, 500}) {
    for (const std::string stored : {"ours", "ours too", "them"}) {
      std::atomic<bool> is_first = true;
      server.follow([&](Asked& asked) -> std::optional<Answer> {
        if (!is_first.exchange(false)) return std::nullopt;
        asked.body = stored;
        server.play_s3(asked);
        return Answer{status};
      });
      const auto done = put(*blobs, {{"f/" + Uuid::random().hex(), "ours"}});
      EXPECT_TRUE(stored == "ours" ? done.has_value() : !done && done.error().code == Code::kAlreadyExists);
    }
  }
}

TEST_F(Bucket, ADeleteThatArrivesLateSparesWhatWasStoredSince) {
  const auto blobs = open();
  const std::array<std::string, 1> names{"f/a"};
  must(put(*blobs, {{"f/a", "old"}}));
  std::atomic<bool> is_first = true;
  server.follow([&](Asked& asked) {
    return asked.method == "DELETE" && is_first.exchange(false) ? std::optional{Answer{504}} : std::nullopt;
  });
  must(blobs->remove(names));
  must(blobs->remove(names));
  must(put(*blobs, {{"f/a", "new"}}));

  std::vector<Asked> deletes = server.take_requests();
  std::erase_if(deletes, [](const Asked& asked) { return asked.method != "DELETE"; });
  EXPECT_THAT(deletes, SizeIs(2));  // There was nothing for a third to name.
  for (const Asked& late : deletes) server.play_s3(late);
  EXPECT_EQ(must(get(*blobs, "f/a")), "new");
}

TEST_F(Bucket, ADeleteThatFindsOtherBytesOrNoneHasDoneItsWork) {
  const auto blobs = open();
  must(put(*blobs, {{"f/a", "1"}}));
  for (const Answer& answer : {Answer::error(412, "PreconditionFailed"), Answer::error(404, "NoSuchKey")}) {
    server.follow(
        [=](Asked& asked) { return asked.method == "DELETE" ? std::optional{answer} : std::nullopt; });
    EXPECT_TRUE(blobs->remove(std::array<std::string, 1>{"f/a"})) << answer.status;
  }
}

TEST_F(Bucket, AProxysNotFoundIsNoFinishedDelete) {
  const auto blobs = open();
  EXPECT_TRUE(blobs->remove(std::array<std::string, 1>{"f/a"}));
  always({404, "<html>no route</html>"});
  EXPECT_THAT(blobs->remove(std::array<std::string, 1>{"f/a"}), FailsWith(Code::kUnavailable, "unavailable"));
}

TEST_F(Bucket, WarnsOfAServerThatIgnoresOrRefusesAConditionOnADeleteAndUsesIt) {
  for (const std::optional<Answer>& answer : {std::optional<Answer>{},
                                              {Answer::error(501, "NotImplemented")},
                                              {Answer::error(412, "PreconditionFailed")}}) {
    server.follow([=](Asked& asked) { return asked.headers.erase("if-match") > 0 ? answer : std::nullopt; });
    testing::internal::CaptureStderr();
    const auto blobs = open();
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("does not honour If-Match"));
    expect_to_keep_blobs(*blobs);
  }
}

TEST_F(Bucket, TriesAgainAfterAnErrorInA200UnlessThatIsABlob) {
  const auto blobs = open();
  const Answer late_error = Answer::error(200, "InternalError");
  std::atomic<int> turn = 0;
  server.follow([&](Asked& asked) {
    const bool may_fail = asked.method != "HEAD" && !asked.headers.contains("range");
    return may_fail && turn++ % 2 == 0 ? std::optional{late_error} : std::nullopt;
  });
  must(put(*blobs, {{"f/a", late_error.body}}));
  EXPECT_EQ(must(get(*blobs, "f/a")), late_error.body);
  EXPECT_THAT(must(blobs->list("f/")), SizeIs(1));
  must(blobs->remove(std::array<std::string, 1>{"f/a"}));
  EXPECT_EQ(must(blobs->size_of("f/a")), 0);
}

TEST_F(Bucket, ListsPastAStrangersKeyThatXmlCannotHold) {
  const auto blobs = open();
  must(put(*blobs, {{"f/a", ""}}));
  server.play_s3({.method = "PUT", .path = "/pail/f/\x01"});
  EXPECT_THAT(must(blobs->list("f/")), UnorderedElementsAre("f/a"));
}

TEST_F(Bucket, GivesUpOnAnOutageLogsItOnceAndRecovers) {
  const auto blobs = open_impatient();
  testing::internal::CaptureStderr();
  for (const int status : {503, Answer::kHangUp, Answer::kSilence}) {
    always({status});
    const auto got = get(*blobs, "f/a");
    EXPECT_THAT(got, FailsWith(Code::kUnavailable, "the bucket is unavailable"));
    EXPECT_THAT(got.error().details, Contains(Error::Detail{"reason", "bucket_unreachable"}));
  }
  server.follow(nullptr);
  for (int turn = 0; turn < 100 && !blobs->list("f/"); ++turn) continue;
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(split(trim(log), '\n'),
              testing::ElementsAre(HasSubstr("s3://pail is unavailable: http"), HasSubstr("works again")));
}

TEST_F(Bucket, NeverTakesARefusalOrAStrangeReplyForAMissingOrShortBlob) {
  const auto blobs = open();
  for (const Answer& answer : {Answer::error(403, "AccessDenied"), Answer::error(404, "NoSuchBucket"),
                               Answer{404, "<html>no route</html>"}, Answer{307}, Answer{200, "whole"},
                               Answer{206, std::string(64 * kKiB + 1, 'x')}}) {
    always(answer);
    EXPECT_THAT(get(*blobs, "f/a", 1), FailsWith(Code::kUnavailable, "unavailable")) << answer.status;
    EXPECT_THAT(server.take_requests(), SizeIs(1));
  }
  always({206, std::string(64 * kKiB, 'x')});
  EXPECT_TRUE(get(*blobs, "f/a", 1));
}

TEST_F(Bucket, FollowsEveryPageAndNeverGivesPartOfAListing) {
  const auto blobs = open();
  must(put(*blobs, {{"f/1", ""}, {"f/2", ""}, {"f/3", ""}, {"f/4", ""}, {"f/5", ""}}));
  server.play_s3({.method = "PUT", .path = "/pail/f/Another/thing"});
  EXPECT_THAT(must(blobs->list("f/")), UnorderedElementsAre("f/1", "f/2", "f/3", "f/4", "f/5"));

  const std::string endless =
      "<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>";
  for (const Answer& second : {Answer::error(404, "NoSuchKey"), Answer{200, "<html/>"},
                               Answer{200, "<ListBucketResult>" + endless + "</ListBucketResult>"}}) {
    server.take_requests();
    server.follow([=](Asked& asked) {
      return asked.query.contains("continuation-token") ? std::optional{second} : std::nullopt;
    });
    EXPECT_THAT(blobs->list("f/"), FailsWith(Code::kUnavailable, "unavailable"));
    EXPECT_THAT(server.take_requests(), SizeIs(2));
  }
}

TEST_F(Bucket, RefusesAServerThatIgnoresAConditionOrARange) {
  for (const auto& [header, words] : {std::pair{"if-none-match", "If-None-Match"}, {"range", "Range"}}) {
    server.follow([=](Asked& asked) {
      asked.headers.erase(header);
      return std::nullopt;
    });
    EXPECT_THAT(open_bucket(options),
                FailsWith(Code::kUnavailable, std::string{"--s3-endpoint ignores "} + words));
  }
  server.follow(nullptr);
  EXPECT_THAT(must(open()->list(kProbes)), IsEmpty());
}

TEST_F(Bucket, NamesTheSettingToCheckAtTheStartAndRepeatsNothingThatTheServerSays) {
  for (const auto& [answer, setting] :
       {std::pair{Answer::error(404, "NoSuchBucket"), "check --bucket"},
        {Answer::error(301, "PermanentRedirect"), "check --s3-region"},
        {Answer::error(307, "TemporaryRedirect"), "check --s3-region"},
        {Answer::error(400, "IllegalLocationConstraintException"), "check --s3-region"},
        {Answer::error(403, "InvalidAccessKeyId"), "check AWS_ACCESS_KEY_ID"},
        {Answer{405}, "check --s3-endpoint"}}) {
    always(answer);
    const auto opened = open_bucket(options);
    ASSERT_FALSE(opened);
    EXPECT_THAT(opened.error().message, AllOf(HasSubstr(setting), Not(HasSubstr("secret-"))));
  }
  server.stop();
  options.patience = 100ms;
  EXPECT_THAT(open_bucket(options), FailsWith(Code::kUnavailable, "check --s3-endpoint"));
}

TEST(BucketOverTls, TrustsOnlyTheAuthoritiesThatItIsGiven) {
  const Time now = std::chrono::system_clock::now();
  const PrivateKey root_key = PrivateKey::random();
  const PrivateKey key = PrivateKey::random();
  const auto root =
      must(Certificate::self_sign({Certificate::Role::kRoot, "root", now - 1h, now + 1h}, root_key));
  const auto certificate = must(Certificate::issue(
      {Certificate::Role::kServer, "pail.test", now - 1h, now + 1h, {"127.0.0.1"}}, key, root, root_key));
  TestServer server{&certificate, &key};
  BucketOptions options = server.options();
  EXPECT_THAT(open_bucket(options), FailsWith(Code::kUnavailable, "AWS_CA_BUNDLE"));
  EXPECT_THAT(server.take_requests(), IsEmpty());

  const TempDir dir;
  (*options.environment)["AWS_CA_BUNDLE"] = dir / "root.pem";
  EXPECT_THAT(open_bucket(options), FailsWith(Code::kInvalid, "AWS_CA_BUNDLE"));
  must(replace_file(dir / "root.pem", root.pem(), 0600));
  expect_to_keep_blobs(*must(open_bucket(options)));
}

}  // namespace
}  // namespace airlock::snapshot
