// Stores that save, read, remove and collect side by side. A seed decides whose request is next, which
// requests fail, and how much time passes.
#include <condition_variable>
#include <thread>

#include "snapshot/test_shared.h"

namespace airlock::snapshot {
namespace {

constexpr Tuning kOneAtATime{.most_threads = 1, .is_shared = true, .most_requests = 1};
constexpr int kRounds = 40;

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_{seed} {}

  void run() {
    blobs_->hook = [this](Step, std::string_view) -> Result<> {
      yield();
      if (below(100) == 0) return fail(Code::kUnavailable, "away");
      return {};
    };
    {
      std::vector<std::jthread> threads;
      threads.reserve(actors_.size());
      for (Actor& actor : actors_) threads.emplace_back([this, &actor] { live(actor); });
    }
    blobs_->hook = nullptr;

    // Those whose save or removal failed may be there too, and must then be whole.
    Member last{blobs_};
    const auto listed = must(last.store.list());
    for (const StoredSnapshot& name : alive_) EXPECT_THAT(listed, testing::Contains(name));
    for (const StoredSnapshot& name : listed) {
      EXPECT_EQ(must(last.load(name)), models_.at(name));
      must(last.store.remove(name));
    }
    blobs_->now += 2 * kShared.grace;
    must(last.store.collect());
    EXPECT_EQ(blobs_->kept.size(), 1);
  }

  uint64_t freed() const { return freed_; }

 private:
  // Only the one whose turn it is runs.
  struct Actor {
    std::condition_variable_any turn;
    bool is_done = false;
    Time deadline = Time::max();  // Of its call. A real store would give up on one that took longer.
  };

  size_t below(size_t limit) { return random_() % limit; }

  void pass_turn() {
    if (std::ranges::all_of(actors_, &Actor::is_done)) return;
    while (current_->is_done || below(4) == 0) current_ = &actors_.at(below(actors_.size()));
    current_->turn.notify_one();
  }

  void yield() {
    Time next = blobs_->now + std::chrono::minutes{below(6)};
    for (const Actor& actor : actors_) next = std::min(next, actor.deadline);
    blobs_->now = next;
    Actor& self = *current_;
    pass_turn();
    wait_for_turn(self);
  }

  void wait_for_turn(Actor& self) {
    self.turn.wait(running_, [&] { return current_ == &self; });
  }

  void live(Actor& self) {
    const std::scoped_lock lock{running_};
    wait_for_turn(self);
    Member member{blobs_, kOneAtATime};
    for (int round = 0; round < kRounds; ++round) {
      const size_t choice = alive_.empty() ? 0 : alive_.size() > 3 ? 7 : below(8);
      self.deadline = blobs_->now + kShared.longest_save / (choice < 4 ? 1 : 2);
      const auto done = choice < 3   ? save(member)
                        : choice < 4 ? read(member)
                        : choice < 6 ? collect(member)
                                     : remove(member);
      if (!done) EXPECT_THAT(done, FailsWith(Code::kUnavailable, "away"));
      self.deadline = Time::max();
    }
    self.is_done = true;
    pass_turn();
  }

  Result<> save(Member& member) {
    std::optional<SnapshotId> like;
    Model model{.disk = noisy_pages(random_(), 0, 1)};
    if (!alive_.empty()) {
      const StoredSnapshot& earlier = alive_.at(below(alive_.size()));
      like = earlier.id;
      model = models_.at(earlier);
    }
    if (below(2) == 0) model.memory[below(3) * kWindowPages] = noise(random_());
    const StoredSnapshot name = new_name();
    models_[name] = model;
    TRY(member.store.save(name, model.contents(), like));
    alive_.push_back(name);
    return {};
  }

  Result<> read(Member& member) {
    const StoredSnapshot name = alive_.at(below(alive_.size()));
    const auto model = member.load(name);
    if (model) EXPECT_EQ(*model, models_.at(name));
    if (model || (model.error().code == Code::kNotFound && std::ranges::count(alive_, name) == 0)) return {};
    return Failure{model.error()};
  }

  Result<> remove(Member& member) {
    const StoredSnapshot name = alive_.at(below(alive_.size()));
    std::erase(alive_, name);
    return member.store.remove(name);
  }

  Result<> collect(Member& member) {
    TRY(const uint64_t bytes, member.store.collect());
    freed_ += bytes;
    return {};
  }

  std::mt19937_64 random_;
  const std::shared_ptr<MemoryBlobs> blobs_ = std::make_shared<MemoryBlobs>();
  std::mutex running_;
  std::array<Actor, 4> actors_;
  Actor* current_ = actors_.data();
  std::map<StoredSnapshot, Model> models_;
  std::vector<StoredSnapshot> alive_;
  uint64_t freed_ = 0;
};

TEST(SharedStores, LoseNothingAndLeaveNothingHoweverTheirRequestsInterleave) {
  const char* const rounds = std::getenv("AIRLOCK_ROUNDS");
  uint64_t freed = 0;
  for (uint64_t seed = 0; seed < (rounds != nullptr ? std::stoul(rounds) : 15) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Simulation simulation{seed};
    simulation.run();
    freed += simulation.freed();
  }
  EXPECT_GT(freed, 0);
}

}  // namespace
}  // namespace airlock::snapshot
