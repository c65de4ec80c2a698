#include "cluster/signers.h"

#include "api/e2b/envd/limits.h"
#include "cluster/test_rig.h"
#include "http/server.h"

namespace airlock::cluster {
namespace {

namespace envd = api::e2b::envd;

// Another replica owns every shard, and gives `verdict` for each signature.
struct SignersTest : RosterTest {
  void SetUp() override {
    RosterTest::SetUp();
    if (IsSkipped()) return;
    std::signal(SIGPIPE, SIG_IGN);
    http::Listener listener = must(http::listen("127.0.0.1:0"));
    other.emplace(loop.executor(), clock, std::move(listener.socket),
                  http::Service{.handle = std::bind_front(&SignersTest::answer, this)}, http::Limits{},
                  link::test_trust().server);
    presence = schema->connect();
    must(store::announce_replica(*presence, 1, 1h));
    for (const store::ShardRow& row : must(store::read_shards(*presence)))
      must(store::hand_shard(*presence, row, 1, listener.address.text()));

    means.emplace(loop.executor(), clock, workers, *roster, link::test_trust());
    owners.emplace(*members_store, *means, "127.0.0.1:1");
    must(loop.run(owners->review()));
    signers.emplace(*owners, *means);
  }

  void TearDown() override {
    if (other) loop.run(other->stop());
  }

  Task<Result<>> answer(http::Exchange& exchange) {
    ++questions;
    return exchange.reply({.body = verdict});
  }

  using Found = Result<std::optional<int>>;

  // All have begun before the first is answered.
  std::vector<Found> search_together(size_t count) {
    const http::Request request{.method = "GET", .target = "/files?signature=v1_a"};
    std::vector<std::optional<Found>> outcomes(count);
    TaskGroup tasks{loop.executor()};
    for (auto& outcome : outcomes) tasks.spawn(store_in(outcome, signers->find_shard(request)));
    link::eventually(loop, [&] { return tasks.size() == 0; });
    std::vector<Found> found;
    std::ranges::transform(outcomes, std::back_inserter(found),
                           [](const auto& each) { return each.value(); });
    return found;
  }

  std::string verdict;
  int questions = 0;
  Workers workers{1};
  std::optional<store::Database> presence;
  std::optional<http::Server> other;
  std::optional<ShardMeans> means;
  std::optional<Owners> owners;
  std::optional<Signers> signers;
};

TEST_F(SignersTest, ABurstOfWrongSignaturesIsRefusedFromWhereTheBudgetEnds) {
  verdict = fmt::format(",{},{}", envd::kMostSearchDebt / envd::kTryCost, store::kShards);
  const std::vector<Found> found = search_together(5);
  EXPECT_EQ(questions, 2);  // The first leaves as much debt as is allowed.
  for (const Found& each : std::span{found}.first(2)) EXPECT_EQ(must(each), std::nullopt);
  for (const Found& each : std::span{found}.subspan(2))
    EXPECT_THAT(each, FailsWith(Code::kExhausted, "too many signatures"));
}

TEST_F(SignersTest, ABurstOfRightOnesCostsNothing) {
  verdict = fmt::format("7,{},8", 2 * envd::kMostSearchDebt / envd::kTryCost);
  for (const Found& each : search_together(5)) EXPECT_EQ(must(each), 7);
}

}  // namespace
}  // namespace airlock::cluster
