// Transactions on PostgreSQL: their fence, and what becomes of them when the connection is lost.
#include "store/connection.h"

#include <bit>

#include "base/log.h"
#include "store/postgres/link.h"

namespace airlock::store {
namespace {

using postgres::Link;
using postgres::Statement;
using Steady = std::chrono::steady_clock;

constexpr Duration kPatience = 5s;
constexpr Duration kLongPatience = 10min;
constexpr Duration kRedialInterval = 500ms;
constexpr size_t kMostDeferred = 512;

// A plan that suited an empty table is kept until the next ANALYZE, which may be a minute away. So plans are
// made anew each time that the number of commits doubles, and then at this interval.
constexpr uint64_t kCommitsBetweenPlans = 8192;

// First, a replica that is frozen or cut off lets go of its locks within ten seconds, and one that waits for
// a lock gives up before its patience ends. Limits that the server or the role has would cut an upgrade
// short, or end the connection of a quiet shard; transaction_timeout is new in version 17. Then, plans are
// like SQLite's, for which the queries and indexes were written: loops over indexes, however small the
// statistics say that a table is. Last, synchronous_commit is set even to what it is, or it would follow a
// reload.
constexpr const char* kSettings = R"(
  SET idle_in_transaction_session_timeout = '10s';
  SET tcp_keepalives_idle = 4;
  SET tcp_keepalives_interval = 2;
  SET tcp_keepalives_count = 3;
  SET tcp_user_timeout = '10s';
  SET client_connection_check_interval = '1s';
  SET lock_timeout = '4s';

  SET statement_timeout = 0;
  SET idle_session_timeout = 0;
  SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) <> '0';

  SET enable_seqscan = off;
  SET enable_bitmapscan = off;
  SET enable_hashjoin = off;
  SET enable_mergejoin = off;
  SET enable_material = off;
  SET jit = off;
  SET max_parallel_workers_per_gather = 0;

  SET default_transaction_isolation = 'read committed';
  SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false);
)";

// Clients see this. The reason names hosts and roles, and goes to the log.
Failure unreachable() { return fail(Code::kUnavailable, "the database is unreachable; try again"); }

class Postgres final : public Connection {
 public:
  Postgres(std::string url, std::optional<Tenure> tenure)
      : url_{std::move(url)},
        tenure_{tenure},
        prefix_{tenure ? fmt::format("shard {}: ", tenure->shard) : ""} {}

  Result<> dial() {
    const Defer wait{[this] { next_dial_ = Steady::now() + kRedialInterval; }};
    TRY(Link link, Link::dial(url_));
    TRY(link.run_script(kSettings, kPatience));
    if (tenure_) TRY(confirm_tenure(link));
    link_ = std::move(link);
    ++connections_;
    commits_ = 0;
    return {};
  }

  Result<Outcome> run(std::string_view sql, const Parameters& parameters) override {
    deferred_.push_back({std::string{sql}, parameters});
    return flush();
  }

  Result<> defer(std::string_view sql, const Parameters& parameters) override {
    deferred_.push_back({std::string{sql}, parameters});
    if (!is_open_ || deferred_.size() >= kMostDeferred) TRY(flush());
    return {};
  }

  Result<> run_script(const char* sql) override {
    TRY(flush());
    const Result<> ran = link_->run_script(sql, patience_);
    if (!ran) return note(ran.error());
    return {};
  }

  // The fence comes first, so a transaction is wholly before a change of epoch, or fails.
  Result<> begin(Survives survives) override {
    is_open_ = true;
    deferred_.push_back({"BEGIN"});
    if (survives == Survives::kCrash) deferred_.push_back({"SET LOCAL synchronous_commit = off"});
    if (tenure_) deferred_.push_back(fence());
    return {};
  }

  Result<> commit() override {
    ++commits_;
    if (commits_ >= 64 && (std::has_single_bit(commits_) || commits_ % kCommitsBetweenPlans == 0)) {
      deferred_.push_back({"DISCARD PLANS"});
    }
    TRY(run("COMMIT", {}));
    if (serial_) ++*serial_;
    return {};
  }

  void roll_back_if_open() override {
    deferred_.clear();
    is_open_ = false;
    aborted_.reset();
    patience_ = kPatience;
    if (!link_ || !link_->is_in_transaction()) return;
    if (const auto undone = link_->run_script("ROLLBACK", kPatience); !undone) hang_up(undone.error());
  }

  Result<> be_patient() override {
    patience_ = kLongPatience;
    return defer("SET LOCAL lock_timeout = 0", {});
  }

  Result<> get_ready() override {
    if (link_) {
      const Result<> idle = link_->check_idle();
      if (idle) return {};
      hang_up(idle.error());
    }
    if (Steady::now() < next_dial_) return unreachable();
    if (const Result<> dialled = dial(); !dialled) {
      if (dialled.error().code == Code::kConflict) return note(dialled.error());
      if (std::exchange(last_refusal_, dialled.error().message) != dialled.error().message) {
        log::debug("{}connect to the database: {}", prefix_, last_refusal_);
      }
      return unreachable();
    }
    log::info("{}the database is reachable again", prefix_);
    return {};
  }

  int64_t connections() const override { return connections_; }

 private:
  Statement fence() const {
    return {"SELECT advance_shard(?, ?, ?)", {tenure_->shard, tenure_->epoch, serial_}};
  }

  // This writes, where a read would not do: a commit of the last connection may still be on its way. Either
  // that comes first and this fails, or it meets a serial that has moved on.
  Result<> confirm_tenure(Link& link) {
    const Statement statement = fence();
    TRY(const Outcome outcome, link.exchange({&statement, 1}, kPatience));
    serial_ = outcome.rows.at(0).at(0).integer();
    return {};
  }

  Result<Outcome> flush() {
    const std::vector<Statement> statements = std::exchange(deferred_, {});
    if (aborted_) return Failure{*aborted_};
    if (!link_) return unreachable();
    if (statements.empty()) return {};
    auto outcome = link_->exchange(statements, patience_);
    if (!outcome) return note(outcome.error());
    return outcome;
  }

  // After an error the server takes COMMIT for ROLLBACK, and reports success; so the error is kept.
  Failure note(Error error) {
    if (error.code == Code::kConflict) {
      log::warning("{}it has another owner, or the database does not hold the commits that were acknowledged",
                   prefix_);
      is_stale = true;
      error = check_fresh().error();
    } else if (link_ && link_->is_broken()) {
      hang_up(error);
      next_dial_ = Steady::now() + kRedialInterval;  // The jobs that have queued up do not each wait too.
      error = unreachable().error();
    }
    if (is_open_) aborted_ = error;
    return Failure{std::move(error)};
  }

  void hang_up(const Error& why) {
    log::error("{}the database is unreachable: {}", prefix_, why.message);
    link_.reset();
  }

  std::string url_;
  std::optional<Tenure> tenure_;
  std::string prefix_;             // Of its lines in the log.
  std::optional<int64_t> serial_;  // The shard's, as of the last commit that was acknowledged.

  std::optional<Link> link_;
  int64_t connections_ = 0;
  uint64_t commits_ = 0;
  Steady::time_point next_dial_;
  std::string last_refusal_;

  bool is_open_ = false;  // A transaction is, though the server may not have heard of it yet.
  std::vector<Statement> deferred_;
  std::optional<Error> aborted_;
  Duration patience_ = kPatience;
};

}  // namespace

Result<std::unique_ptr<Connection>> connect_postgres(std::string url, std::optional<Tenure> tenure) {
  auto postgres = std::make_unique<Postgres>(std::move(url), tenure);
  const Result<> dialled = postgres->dial();
  if (dialled) return postgres;
  Error error = dialled.error();
  if (error.code == Code::kConflict) error.code = Code::kUnavailable;
  return while_doing("connect to the database", std::move(error));
}

}  // namespace airlock::store
