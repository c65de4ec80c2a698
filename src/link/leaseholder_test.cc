#include "link/leaseholder.h"

#include "http/server.h"
#include "link/test_rig.h"

namespace airlock::link {
namespace {

using testing::ElementsAre;

class NotingTether final : public Tether {
 public:
  explicit NotingTether(std::vector<std::string>& steps) : steps_{steps} {}
  Duration now() const override { return time; }
  Duration end() const override { return until; }
  Task<Result<>> extend_to(Duration later) override {
    if (!holds()) steps_.emplace_back("thaw");
    until = std::max(until, later);
    co_return Result<>{};
  }
  Task<Result<>> forfeit() override {
    steps_.emplace_back("forfeit");
    until = {};
    co_return forfeiting;
  }

  Duration time = 100s;
  Duration until{};
  Result<> forfeiting;

 private:
  std::vector<std::string>& steps_;
};

Task<std::optional<Abilities>> nothing() { co_return std::nullopt; }

struct LeaseholderTest : testing::Test {
  LeaseholderTest() { std::signal(SIGPIPE, SIG_IGN); }
  ~LeaseholderTest() override {
    loop.run(tasks.cancel_and_join());
    loop.run(replica.stop());
  }

  // As the database would, and slowly.
  Task<Result<>> answer(http::Exchange& exchange) {
    const Renewal renewal = must(parse_renewal(must(co_await exchange.read_body(kLargestRenewal))));
    ++renewals;
    claimed = renewal.report.lease;
    if (renewal.forfeited_in) steps.push_back(fmt::format("rejoin in {}", *renewal.forfeited_in));
    if (renewal.forfeited_in == lost_in) lost_in.reset();
    tether.time += std::exchange(delay, 0s);
    co_return co_await exchange.reply({.body = encode(Verdict{.lease = 9s, .lost_in = lost_in})});
  }

  void start(std::vector<http::Endpoint> others = {}) {
    others.push_back(listener.address);
    holder.emplace(clock, test_trust(), tether,
                   Leaseholder::Options{.identity = {.id = "node_a", .address = "127.0.0.1:1"},
                                        .replicas = std::move(others),
                                        .describe = nothing,
                                        .on_renewal = [](const Verdict&, bool) {}});
    tasks.spawn(holder->run());
  }

  Loop loop;
  SystemClock clock;
  std::vector<std::string> steps;
  NotingTether tether{steps};
  std::optional<int64_t> lost_in;
  Duration delay{};
  Duration claimed{};
  int renewals = 0;
  http::Listener listener = must(http::listen("127.0.0.1:0"));
  http::Server replica{loop.executor(),
                       clock,
                       std::move(listener.socket),
                       {.handle = std::bind_front(&LeaseholderTest::answer, this)},
                       {},
                       test_trust().server};
  std::optional<Leaseholder> holder;
  TaskGroup tasks{loop.executor()};
};

TEST_F(LeaseholderTest, TheLeaseCountsFromBeforeItWasAskedFor) {
  delay = 4s;
  start();
  loop.run(holder->wait_until_in_force());
  EXPECT_EQ(tether.until, 100s + 6s);
}

TEST_F(LeaseholderTest, ANodeThatWasGivenUpKillsItsVmsBeforeItRejoinsOrThaws) {
  lost_in = 0;  // As a migrated machine is.
  start();
  loop.run(holder->wait_until_in_force());
  EXPECT_THAT(steps, ElementsAre("forfeit", "rejoin in 0", "thaw"));
}

TEST_F(LeaseholderTest, ANodeThatCannotKillItsVmsStaysLost) {
  lost_in = 7;
  tether.forfeiting = fail(Code::kTimeout, "they will not die");
  start();
  eventually(loop, [&] { return renewals >= 3; });
  EXPECT_EQ(lost_in, 7);
  EXPECT_FALSE(holder->is_in_force());
}

TEST_F(LeaseholderTest, TheLastServersLeaseIsNotEnoughToServeUnder) {
  tether.until = 200s;
  start();
  EXPECT_FALSE(holder->is_in_force());
  eventually(loop, [&] { return holder->is_in_force(); });
}

TEST_F(LeaseholderTest, ReplicasAreToldOfALongerLeaseThatTheLastServerHad) {
  tether.until = tether.time + 2400s;
  start();
  loop.run(holder->wait_until_in_force());
  EXPECT_EQ(claimed, 3600s);
}

TEST_F(LeaseholderTest, ReplicasThatAreGoneArePassedOver) {
  const auto closed_port = [] { return must(http::listen("127.0.0.1:0")).address; };
  start({closed_port(), closed_port(), closed_port()});
  eventually(loop, [&] { return holder->is_in_force(); });
  EXPECT_THAT(steps, ElementsAre("thaw"));
}

}  // namespace
}  // namespace airlock::link
