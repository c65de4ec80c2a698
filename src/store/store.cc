#include "store/store.h"

#include <algorithm>

#include "store/migrations.h"

namespace airlock::store {
namespace {

constexpr size_t kMostInAGroup = 64;

}  // namespace

struct Store::Turn {
  bool must_last() const { return manner.survives == Survives::kPowerCut; }

  Manner manner;
  Work work;
  std::optional<Result<>> outcome;
  std::exception_ptr thrown;
};

Task<Result<std::unique_ptr<Store>>> Store::open(Path path) {
  auto store = std::make_unique<Store>();
  store->reserve_.emplace(path.string() + "-reserve");
  const auto attempt = [&]() -> Result<> {
    TRY(store->database_, Database::open(path));
    return migrate(*store->database_, migrations());
  };
  const auto opened = co_await store->worker_.run([&] { return store->with_reserve(attempt); });
  if (!opened) co_return while_doing(fmt::format("open {}", path.string()), opened.error());
  co_return store;
}

Task<Result<std::unique_ptr<Store>>> Store::connect(std::string url, std::optional<Tenure> tenure) {
  auto store = std::make_unique<Store>();
  CO_TRY(co_await store->worker_.run([&]() -> Result<> {
    TRY(store->database_, Database::connect(url, tenure));
    const Result<> migrated = tenure ? Result<>{} : migrate(*store->database_, migrations());
    if (!migrated) return while_doing("open the database", migrated.error());
    return {};
  }));
  co_return store;
}

// The worker comes to each turn in order, and may find that it was done in an earlier one's group.
Task<Result<>> Store::take_turn(Manner manner, Work work) {
  Turn turn{.manner = manner, .work = std::move(work)};
  {
    const std::scoped_lock lock{mutex_};
    waiting_.push_back(&turn);
  }
  const Defer withdraw{[&] {
    const std::scoped_lock lock{mutex_};
    if (!turn.outcome) std::erase(waiting_, &turn);
  }};
  co_await worker_.run([&] {
    while (!turn.outcome) run_group(next_group());
  });
  if (turn.thrown) std::rethrow_exception(turn.thrown);
  co_return *turn.outcome;
}

// One turn; or, in a shard, those from one write that must last to the latest that is waiting.
std::vector<Store::Turn*> Store::next_group() {
  const std::scoped_lock lock{mutex_};
  auto end = waiting_.begin() + 1;
  if (database_->shard() && waiting_.front()->must_last()) {
    end = waiting_.begin() + static_cast<ptrdiff_t>(std::min(waiting_.size(), kMostInAGroup));
    while (!end[-1]->must_last()) --end;
  }
  std::vector<Turn*> group{waiting_.begin(), end};
  waiting_.erase(waiting_.begin(), end);
  return group;
}

// Each has its own transaction, but a group shares one wait for the disk: that of an empty transaction at its
// end, which writes the fence. No caller hears anything before that.
void Store::run_group(const std::vector<Turn*>& group) {
  const bool is_shared = group.size() > 1;
  bool owes_a_sync = false;
  for (Turn* const turn : group) {
    try {
      turn->outcome =
          perform(*turn, is_shared && turn->must_last() ? Survives::kCrash : turn->manner.survives);
    } catch (...) {
      turn->outcome = fail(Code::kInternal, "a job threw");
      turn->thrown = std::current_exception();
    }
    owes_a_sync = owes_a_sync || (is_shared && turn->must_last() && turn->outcome->has_value());
  }
  if (!owes_a_sync) return;
  const Result<> synced = database_->transact(Survives::kPowerCut, [](Database&) { return Result<>{}; });
  if (synced) return;
  database_->retire();  // It may hold writes whose callers are told that they failed.
  for (Turn* const turn : group) turn->outcome = synced;
}

Result<> Store::perform(const Turn& turn, std::optional<Survives> survives) {
  if (!survives) {
    TRY(database_->get_ready());
    return turn.work(*database_);
  }
  const auto attempt = [&] {
    Result<> outcome = database_->transact(*survives, std::cref(turn.work));
    if (reserve_) reserve_->refill();
    return outcome;
  };
  return turn.manner.may_use_reserve ? with_reserve(attempt) : attempt();
}

// SQLite reports a full disk in several ways, so the reserve looks at the disk itself.
Result<> Store::with_reserve(const std::function<Result<>()>& attempt) {
  while (true) {
    Result<> outcome = attempt();
    if (outcome || !reserve_) return outcome;
    const Code code = outcome.error().code;
    if ((code != Code::kUnavailable && code != Code::kInternal) || !reserve_->release_some()) return outcome;
  }
}

}  // namespace airlock::store
