#include "agent/ports.h"

#include "agent/test_script.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "model/port.h"
#include "wire/frame.h"
#include "wire/guest.pb.h"

namespace airlock::agent {
namespace {

Result<> connect_given(const wire::Reply& reply, std::string_view more = "") {
  Script script;
  must(wire::append_frame(script.unread, reply));
  script.say(more);
  ScriptedStream stream{script};
  ManualClock clock;
  return Loop{}.run(connect_to_loopback(stream, clock, 80));
}

Result<> refused_as(wire::Refusal::Reason reason) {
  wire::Reply reply;
  reply.mutable_refusal()->set_reason(reason);
  return connect_given(reply);
}

TEST(Loopback, AnAgentFromBeforeTheCallGivesAPortThatIsNotOpenAndSaysWhatToDo) {
  const Result<> outcome = refused_as(wire::Refusal::UNSUPPORTED);
  ASSERT_THAT(outcome, FailsWith(Code::kUnavailable, "listen on 0.0.0.0"));
  EXPECT_TRUE(is_port_not_open(outcome.error()));
}

TEST(Loopback, NoRefusalBlamesTheClientOrDeniesTheSandbox) {
  using wire::Refusal;
  for (const auto reason : {Refusal::NOT_FOUND, Refusal::FORBIDDEN, Refusal::INVALID, Refusal::CONFLICT}) {
    EXPECT_EQ(refused_as(reason).error().code, Code::kUnavailable);
  }
}

TEST(Loopback, BytesThatComeBeforeTheirTurnAreAnErrorAndNotLost) {
  wire::Reply done;
  done.mutable_done();
  EXPECT_TRUE(connect_given(done));
  EXPECT_THAT(connect_given(done, "a"), FailsWith(Code::kUnavailable, "before it was told to"));
}

}  // namespace
}  // namespace airlock::agent
