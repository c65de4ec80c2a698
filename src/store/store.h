// The database, on a thread of its own.
//
// A job is a function of a Database, built from the queries in this folder. Every query names its tenant,
// but for the look-ups of a credential's hash, which find the tenant; those named read_all, which a start
// makes; and those in housekeeping.h and stock.h.
#pragma once

#include <memory>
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
  explicit Store(const Path& path) : reserve_{path.string() + "-reserve"} {}  // Use open().

  // Opens the database and brings its schema up to date.
  static Task<Result<std::unique_ptr<Store>>> open(Path path);

  template <typename Job>
  auto read(Job job) {
    return worker_.run([this, job = std::move(job)] { return job(*database_); });
  }

  // In one transaction.
  template <typename Job>
  auto write(Survives survives, Job job) {
    return worker_.run([this, survives, job = std::move(job)] { return transact(survives, job); });
  }

  // A write that a full disk does not refuse while the reserve lasts. For a delete and whatever it has to
  // wait for. `job` may run more than once.
  template <typename Job>
  auto write_even_if_full(Survives survives, Job job) {
    return worker_.run([this, survives, job = std::move(job)] {
      return with_reserve([&] { return transact(survives, job); });
    });
  }

 private:
  Result<> connect(const Path& path);

  template <typename Job>
  auto transact(Survives survives, const Job& job) {
    auto outcome = database_->transact(survives, job);
    reserve_.refill();
    return outcome;
  }

  // SQLite reports a full disk in several ways, so the reserve looks at the disk itself.
  template <typename Attempt>
  auto with_reserve(Attempt attempt) {
    while (true) {
      auto outcome = attempt();
      if (outcome) return outcome;
      const Code code = outcome.error().code;
      if ((code != Code::kUnavailable && code != Code::kInternal) || !reserve_.release_some()) return outcome;
    }
  }

  Reserve reserve_;
  std::optional<Database> database_;
  Workers worker_{1};
};

}  // namespace airlock::store
