#include "api/native/frames.h"

#include "api/native/errors.h"
#include "base/test_support.h"

namespace airlock::api::native {
namespace {

using testing::HasSubstr;
using testing::Not;

Narrator narrator(SessionKind kind = SessionKind::kProcess, bool resumed = false) {
  return {SessionId::random(kind), resumed, "node"};
}

TEST(Narrator, OutputCarriesItsPositionAsItsId) {
  const auto frame = narrator().tell(
      agent::Output{.source = agent::Output::Source::kStderr, .seq = 2, .position = 9, .data = "hi\n"});
  EXPECT_EQ(frame->json.text(), R"({"type":"stderr","seq":2,"data_base64":"aGkK"})");
  EXPECT_EQ(frame->id, 9);
}

TEST(Narrator, TheExitSaysTruncatedOnlyIfThisStreamSkippedOutput) {
  EXPECT_THAT(narrator().tell(agent::Exit{})->json.text(), HasSubstr(R"("output_truncated":false)"));

  Narrator skipping = narrator();
  EXPECT_EQ(skipping.tell(agent::Gap{.position = 7})->id, 7);
  EXPECT_EQ(skipping.ending(), std::nullopt);
  EXPECT_THAT(skipping.tell(agent::Exit{})->json.text(), HasSubstr(R"("output_truncated":true)"));
  EXPECT_EQ(skipping.ending(), "backend_closed");
}

TEST(Narrator, AResumedWatchIsToldThatThereIsNoReplayAndLaterOfOverflows) {
  Narrator watch = narrator(SessionKind::kFileWatch, /*resumed=*/true);
  EXPECT_THAT(watch.tell(agent::Gap{})->json.text(), HasSubstr("cursor_replay_unavailable"));
  EXPECT_THAT(watch.tell(agent::Gap{})->json.text(), HasSubstr("file_watch_restarted"));
}

TEST(Narrator, AFailedStartAlwaysHasAReason) {
  const Error missing{.code = Code::kInvalid, .details = {{"reason", "program_not_found"}}};
  EXPECT_THAT(narrator().tell(session::NotStarted{missing})->json.text(),
              AllOf(HasSubstr("program_not_found"), Not(HasSubstr("start_failed"))));
  EXPECT_THAT(narrator().tell(session::NotStarted{{.code = Code::kExhausted}})->json.text(),
              HasSubstr("start_failed"));
}

TEST(Narrator, ARevokedSessionClosesWithoutAnError) {
  Narrator revoked = narrator();
  EXPECT_FALSE(revoked.tell(session_ended({})));
  EXPECT_EQ(revoked.ending(), "revoked");
}

TEST(Narrator, AnInternalErrorsWordsStayOnTheServer) {
  const auto frame = narrator().tell(fail(Code::kInternal, "open /var/lib/private"));
  EXPECT_THAT(frame->json.text(), AllOf(HasSubstr("backend_stream_error"), Not(HasSubstr("private"))));
}

TEST(ClientFrame, CarriesTheFieldsOfItsType) {
  const ClientFrame input = must(ClientFrame::parse(R"({"type":"input","seq":3,"data_base64":"aGkK"})"));
  EXPECT_EQ(input.type, ClientFrame::Type::kInput);
  EXPECT_EQ(input.seq, 3);
  EXPECT_EQ(input.data, "hi\n");
  EXPECT_EQ(must(ClientFrame::parse(R"({"type":"resize","cols":1,"rows":2})")).size, (PtySize{1, 2}));
  EXPECT_EQ(must(ClientFrame::parse(R"({"type":"signal","signal":64})")).signal, 64);
  EXPECT_EQ(must(ClientFrame::parse(R"({"type":"attach","token":"t"})")).token, "t");
}

TEST(ClientFrame, OneThatIsWrongNamesTheField) {
  const auto field_at_fault = [](std::string_view text) {
    return std::string{detail_of(ClientFrame::parse(text).error(), "field")};
  };
  EXPECT_EQ(field_at_fault("[]"), "type");
  EXPECT_EQ(field_at_fault(R"({"type":"exec"})"), "type");
  EXPECT_EQ(field_at_fault(R"({"type":"input"})"), "data_base64");
  EXPECT_EQ(field_at_fault(R"({"type":"input","data_base64":"!"})"), "data_base64");
  EXPECT_EQ(field_at_fault(R"({"type":"signal","signal":65})"), "signal");
  EXPECT_EQ(field_at_fault(R"({"type":"resize","cols":1})"), "rows");
  EXPECT_EQ(field_at_fault(R"({"type":"heartbeat","seq":-1})"), "seq");
}

}  // namespace
}  // namespace airlock::api::native
