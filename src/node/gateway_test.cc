#include "node/gateway.h"

#include <openssl/x509.h>
#include <sys/socket.h>

#include <csignal>
#include <deque>

#include "base/certificate.h"
#include "base/crypto.h"
#include "base/packet.h"
#include "base/sealed_file.h"
#include "base/test_support.h"
#include "model/egress_log.h"
#include "wire/frame.h"
#include "wire/gateway.h"

namespace airlock::node {
namespace {

using egress::Grant;

constexpr std::string_view kMasterKey = "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk";

Grant a_grant(std::string label = "rule") {
  return {.policy = {{.rules = {{.label = std::move(label), .target = egress::Range{}}}}}};
}

// Stands for a gateway's process. It acts only when it is told to.
struct Process {
  Process() { std::tie(inside, outside) = must(make_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK)); }

  void say(const wire::FromGateway& message) const { must(write_all(stream, must(wire::to_frame(message)))); }

  void end() {
    inside.reset();
    stream.reset();
  }

  void serve() {
    if (is_stuck) return;
    if (auto packet = receive_packet(inside)) {
      stream = std::move(packet->fds.at(0));
      roots = std::move(packet->fds.at(1));
      say(wire::GatewayHello{build});
    }
    if (const auto count = read_some(stream, decoder.space())) decoder.filled(*count);
    while (const auto frame = must(decoder.next())) {
      const wire::ToGateway message = must(wire::parse_to_gateway(frame->body));
      if (const auto* const setup = std::get_if<wire::GatewaySetup>(&message)) {
        setups.push_back(*setup);
        say(wire::SetupDone{});
      } else {
        say(std::exchange(decisions, {}));
      }
    }
  }

  Fd inside, outside, stream, roots;
  wire::FrameDecoder decoder;
  std::string build;
  bool is_stuck = false;
  wire::Decisions decisions;
  std::vector<wire::GatewaySetup> setups;
};

struct GatewayTest : ::testing::Test {
  GatewayTest() { std::signal(SIGPIPE, SIG_IGN); }
  ~GatewayTest() override {
    gateway.reset();
    loop.settle();
  }

  void open(Gateway::Origin origin = Gateway::Origin::kStarted) {
    gateway.emplace(loop.executor(),
                    Gateway::Parts{.name = "a sandbox",
                                   .egress = egress,
                                   .clock = clock,
                                   .workers = workers,
                                   .find = [this] { return door(false); },
                                   .replace = [this] { return door(true); }},
                    origin);
    settle();
  }

  Task<Result<Fd>> door(bool of_another) {
    if (!has_jail) co_return fail(Code::kNotFound, "no jail");
    while (launcher_hangs) co_await Notifier{}.wait();
    if (of_another) {
      now().end();
      prepare(processes.emplace_back());
    }
    co_return duplicate(now().outside.get());
  }

  void settle() {
    for (int turn = 0; turn < 8; ++turn) {
      loop.settle();
      loop.run(workers.run([] {}));
      loop.settle();
      now().serve();
    }
  }

  void pass(Duration time) {
    clock.advance(time);
    settle();
  }

  // The outcome is there once the task has ended.
  template <typename T>
  const std::optional<T>& begin(Task<T> task) {
    const auto outcome = std::make_shared<std::optional<T>>();
    outcomes.push_back(outcome);
    callers.spawn(store_in(*outcome, std::move(task)));
    settle();
    return *outcome;
  }

  void grant(Grant wanted) { must(begin(gateway->set_grant(std::move(wanted))).value()); }
  Process& now() { return processes.back(); }

  Loop loop;
  ManualClock clock;
  Workers workers{1};
  std::shared_ptr<const Egress> egress = std::make_shared<const Egress>(
      "ours", egress::Platform{.blocked = {{}}}, must(make_sealed_file("roots", "PEM", 0444)),
      must(EgressAuthority::derive(kMasterKey)));
  std::deque<Process> processes{1};
  std::function<void(Process&)> prepare = [](Process&) {};
  bool has_jail = true;
  bool launcher_hangs = false;
  std::optional<Gateway> gateway;
  std::vector<std::shared_ptr<void>> outcomes;
  TaskGroup callers{loop.executor()};
};

TEST_F(GatewayTest, IsGivenTheGrantThePlatformAndRootsThatItCannotChange) {
  open();
  grant(a_grant());
  const wire::GatewaySetup& setup = now().setups.at(0);
  EXPECT_TRUE(setup.build == "ours" && setup.platform == egress->platform && setup.grant == a_grant());
  EXPECT_EQ(X509_check_private_key(must(Certificate::from_der(setup.certificate)).get(),
                                   must(PrivateKey::from_bytes(setup.key)).get()),
            1);
  EXPECT_THAT(write_all(now().roots, "x"), FailsWith(Code::kForbidden, ""));
}

TEST_F(GatewayTest, AFirstGrantWaitsOnlyIfItHasAPolicy) {
  now().is_stuck = true;
  open();
  EXPECT_TRUE(begin(gateway->set_first_grant({})));
  const auto& with_policy = begin(gateway->set_first_grant(a_grant()));
  EXPECT_FALSE(with_policy);
  now().is_stuck = false;
  settle();
  EXPECT_TRUE(with_policy.value());
}

TEST_F(GatewayTest, HasNoCertificateWithoutAPolicy) {
  open();
  grant({});
  grant(a_grant());
  grant({});
  for (const size_t i : {0, 2}) EXPECT_EQ(now().setups.at(i).certificate + now().setups.at(i).key, "");
}

TEST_F(GatewayTest, ACertificateThatWasMadeAheadWaitsForAPolicyAndIsUsedWhileItIsFresh) {
  for (const Duration wait : {Duration{23h}, Duration{24h}}) {
    open();
    const Time expected_at = clock.now();
    gateway->expect_policy();
    settle();
    grant({});
    EXPECT_EQ(now().setups.back().key, "");
    pass(wait);
    grant(a_grant());
    const Time made_at =
        must(Certificate::from_der(now().setups.back().certificate)).not_after() - EgressAuthority::kLifetime;
    EXPECT_EQ(made_at, std::chrono::floor<std::chrono::seconds>(wait < 24h ? expected_at : clock.now()));
  }
}

TEST_F(GatewayTest, GetsANewIntermediateEachDay) {
  open();
  grant(a_grant());
  pass(24h - 1s);
  grant(a_grant("another"));
  ASSERT_EQ(now().setups.size(), 2);
  EXPECT_EQ(now().setups[1].key, now().setups[0].key);
  pass(1h);
  ASSERT_EQ(now().setups.size(), 3);
  EXPECT_NE(now().setups[2].key, now().setups[0].key);
  EXPECT_TRUE(now().setups[2].grant == a_grant("another"));
}

TEST_F(GatewayTest, OneThatDiesIsReplacedAndGivenTheGrantEverMoreSlowly) {
  open();
  grant(a_grant());
  now().end();
  settle();
  for (const Duration rest : {Gateway::kShortestRest, 2 * Gateway::kShortestRest}) {
    EXPECT_TRUE(now().setups.at(0).grant == a_grant());
    now().end();
    settle();
    pass(rest - 1ms);
    EXPECT_TRUE(now().setups.empty());
    pass(1ms);
  }
  EXPECT_EQ(processes.size(), 4);
  EXPECT_NE(processes[3].setups.at(0).key, processes[0].setups.at(0).key);
}

TEST_F(GatewayTest, OneThatDoesNotAcknowledgeAGrantIsEndedBeforeTheCallIs) {
  open();
  grant(a_grant());
  now().is_stuck = true;
  const auto& withdrawn = begin(gateway->set_grant({}));
  pass(Gateway::kPatience - 1ms);
  EXPECT_FALSE(withdrawn);
  EXPECT_EQ(processes.size(), 1);
  pass(1ms);
  EXPECT_TRUE(withdrawn.value());
  EXPECT_EQ(processes.size(), 2);
}

TEST_F(GatewayTest, AGrantFailsWithTheReasonWhyNoneCanStartAndIsAppliedLater) {
  prepare = [](Process& process) {
    must(send_packet(process.inside, "no nft_tproxy\n"));
    process.end();
  };
  prepare(now());
  open();
  EXPECT_THAT(begin(gateway->set_grant(a_grant())).value(),
              FailsWith(Code::kUnavailable, "no nft_tproxy\\x0"));
  prepare = [](Process&) {};
  pass(Gateway::kLongestRest);
  pass(Gateway::kLongestRest);
  EXPECT_TRUE(now().setups.at(0).grant == a_grant());
}

TEST_F(GatewayTest, AGrantTimesOutIfTheOldOneIsNotKnownToHaveEnded) {
  open();
  grant(a_grant());
  now().is_stuck = launcher_hangs = true;
  const auto& withdrawn = begin(gateway->set_grant({}));
  for (int minutes = 0; minutes < 3; ++minutes) pass(1min);
  EXPECT_THAT(withdrawn.value(), FailsWith(Code::kTimeout, "launcher"));
}

TEST_F(GatewayTest, OneThatTalksNonsenseOrOutOfTurnIsReplaced) {
  const auto frame = [](const wire::FromGateway& message) { return must(wire::to_frame(message)); };
  open();
  for (const std::string& bytes :
       {std::string{"\xff\xff\xff\xff"}, std::string{"\0\0\0\1\xff", 5}, frame(wire::GatewayHello{}),
        frame(wire::SetupDone{}), frame(wire::Decisions{}),
        frame(wire::DecisionsPending{}) + frame(wire::DecisionsPending{})}) {
    const size_t before = processes.size();
    must(write_all(now().stream, bytes));
    settle();
    EXPECT_EQ(processes.size(), before + 1);
    pass(Gateway::kLongestRest);
  }
}

TEST_F(GatewayTest, OneThatDribblesAFrameIsReplaced) {
  open();
  must(write_all(now().stream, {"\0\1\0\0", 4}));
  for (int sent = 0; sent < 2000 && processes.size() == 1; ++sent) {
    must(write_all(now().stream, "x"));
    loop.settle();
  }
  EXPECT_EQ(processes.size(), 2);
}

TEST_F(GatewayTest, AnAdoptedOneOfThisBuildGoesOn) {
  now().build = "ours";
  open(Gateway::Origin::kAdopted);
  EXPECT_TRUE(now().setups.empty());
  grant(a_grant());
  EXPECT_EQ(processes.size(), 1);
}

TEST_F(GatewayTest, AnAdoptedOneOfAnotherBuildIsReplacedAtItsGrantAndLosesNoDecision) {
  now().build = "older";
  now().decisions = {{.host = "earlier"}};
  open(Gateway::Origin::kAdopted);
  pass(48h);
  EXPECT_EQ(processes.size(), 1);
  grant(a_grant());
  EXPECT_EQ(processes.size(), 2);
  EXPECT_TRUE(processes[0].setups.empty());
  EXPECT_EQ(begin(gateway->take_decisions()).value().at(0).host, "earlier");
}

TEST_F(GatewayTest, EachDecisionIsGivenOnceAndNoneIsFromTheFuture) {
  open();
  now().decisions = {{.time = clock.now() + 1h}};
  EXPECT_EQ(begin(gateway->take_decisions()).value().at(0).time, clock.now());
  EXPECT_TRUE(begin(gateway->take_decisions()).value().empty());
}

TEST_F(GatewayTest, DecisionsThatComeLateAreGivenToTheNextCaller) {
  open();
  now().is_stuck = true;
  now().decisions = {{}};
  const auto& first = begin(gateway->take_decisions());
  pass(2s);
  EXPECT_TRUE(first.value().empty());
  now().is_stuck = false;
  EXPECT_EQ(begin(gateway->take_decisions()).value().size(), 1);
}

TEST_F(GatewayTest, OneThatFailsLeavesAGapIfItHadAPolicy) {
  open();
  grant({});
  now().end();
  settle();
  EXPECT_TRUE(begin(gateway->take_decisions()).value().empty());
  grant(a_grant());
  now().end();
  settle();
  EXPECT_TRUE(begin(gateway->take_decisions()).value() ==
              std::vector{gap_in_log(clock.now(), "the gateway ended or failed")});
}

TEST_F(GatewayTest, AVmThatEndsByItselfLeavesOneGapWhicheverEndIsSeenFirst) {
  for (const bool gateway_is_first : {false, true}) {
    processes.emplace_back();
    open();
    grant(a_grant());
    if (gateway_is_first) {
      has_jail = false;
      now().end();
      settle();
    }
    const auto left = gateway->close_after_exit();
    ASSERT_EQ(left.size(), 1);
    EXPECT_EQ(left[0].rule, "server: lines may be missing");
  }
}

TEST_F(GatewayTest, NewsOfDecisionsIsHeldToARate) {
  open();
  const auto& first = begin(gateway->wait_for_decisions());
  EXPECT_FALSE(first);
  now().say(wire::DecisionsPending{});
  settle();
  EXPECT_TRUE(first.value());
  begin(gateway->take_decisions());
  now().say(wire::DecisionsPending{});
  const auto& second = begin(gateway->wait_for_decisions());
  pass(Gateway::kNewsInterval - 1ms);
  EXPECT_FALSE(second);
  pass(1ms);
  EXPECT_TRUE(second.value());
}

TEST_F(GatewayTest, OnceTheJailIsGoneNobodyWaits) {
  open();
  const auto& news = begin(gateway->wait_for_decisions());
  has_jail = false;
  now().end();
  grant(a_grant());
  EXPECT_THAT(news.value(), FailsWith(Code::kNotFound, "no VM"));
  EXPECT_TRUE(begin(gateway->take_decisions()).value().empty());
}

TEST(EgressAuthority, DependsOnTheMasterKeyAlone) {
  const EgressAuthority first = must(EgressAuthority::derive(kMasterKey));
  const EgressAuthority again = must(EgressAuthority::derive(kMasterKey));
  const EgressAuthority other = must(EgressAuthority::derive(std::string(32, 'o')));
  EXPECT_EQ(first.root().key_id, again.root().key_id);
  EXPECT_NE(first.root().key_id, other.root().key_id);

  const auto signs_for = [](const EgressAuthority& issuer, const EgressAuthority& trusted) {
    std::string digits = trusted.root().pem.substr(trusted.root().pem.find('\n'));
    std::erase(digits, '\n');
    const Certificate root =
        must(Certificate::from_der(from_base64(digits.substr(0, digits.find('-'))).value()));
    const Certificate issued = must(Certificate::from_der(must(issuer.issue(Time{} + 500'000h)).certificate));
    return X509_verify(issued.get(), X509_get0_pubkey(root.get())) == 1;
  };
  EXPECT_TRUE(signs_for(again, first));
  EXPECT_FALSE(signs_for(other, first));
}

}  // namespace
}  // namespace airlock::node
