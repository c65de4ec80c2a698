// The database, on a thread of its own.
//
// A job is a function from a Database to a Result, built from the queries in this folder. Every query names
// its tenant, but for the look-ups of a credential's hash, which find the tenant; those named read_all, which
// a start makes; and those in housekeeping.h and stock.h. With a tenure, all of those but the look-ups and
// read_all_tenants see only its shard.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "base/loop.h"
#include "store/database.h"
#include "store/reserve.h"

namespace airlock::store {

// Jobs run one at a time, and their callers resume in the same order. A caller resumes with its job's result
// even if it was cancelled meanwhile. So what a caller does before its next co_await keeps memory in step
// with the database.
class Store {
 public:
  Store() = default;  // Use open() or connect().

  // Opens an SQLite database and brings its schema up to date.
  static Task<Result<std::unique_ptr<Store>>> open(Path path);

  // See Database::connect(). Only with no tenure does it look at the schema, and bring it up to date.
  static Task<Result<std::unique_ptr<Store>>> connect(std::string url, std::optional<Tenure> tenure);

  // For any thread. Once it is stale, every job fails with kUnavailable. Only a job finds out that it is.
  bool is_stale() const { return database_->is_stale(); }
  void retire() { database_->retire(); }

  template <typename Job>
  auto read(Job job) {
    return run({}, std::move(job));
  }

  // In one transaction.
  template <typename Job>
  auto write(Survives survives, Job job) {
    return run({.survives = survives}, std::move(job));
  }

  // A write that a full disk does not refuse while the reserve lasts. For a delete and whatever it has to
  // wait for. `job` may run more than once.
  template <typename Job>
  auto write_even_if_full(Survives survives, Job job) {
    return run({.survives = survives, .may_use_reserve = true}, std::move(job));
  }

 private:
  struct Manner {
    std::optional<Survives> survives;  // Of a write.
    bool may_use_reserve = false;
  };
  using Work = std::function<Result<>(Database&)>;
  struct Turn;

  template <typename Job, typename T = std::invoke_result_t<const Job&, Database&>>
  Task<T> run(Manner manner, Job job) {
    std::optional<T> outcome;
    CO_TRY(co_await take_turn(manner, [&](Database& db) -> Result<> {
      if (outcome.emplace(job(db))) return {};
      return Failure{outcome->error()};
    }));
    co_return *std::move(outcome);
  }

  Task<Result<>> take_turn(Manner manner, Work work);
  std::vector<Turn*> next_group();
  void run_group(const std::vector<Turn*>& group);
  Result<> perform(const Turn& turn, std::optional<Survives> survives);
  Result<> with_reserve(const std::function<Result<>()>& attempt);

  std::optional<Reserve> reserve_;
  std::optional<Database> database_;
  std::mutex mutex_;  // Guards waiting_.
  std::deque<Turn*> waiting_;
  Workers worker_{1};
};

}  // namespace airlock::store
