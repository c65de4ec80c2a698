// The thin layer over SQLite and PostgreSQL, which only maintenance.cc goes round. Everything here blocks;
// see Store.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/defer.h"
#include "base/files.h"
#include "base/units.h"
#include "store/shards.h"

namespace airlock::store {

struct Blob {
  std::string bytes;
};

// A parameter, or a column of a result. A time is an integer: nanoseconds since 1970.
class Value {
 public:
  using Held = std::variant<std::monostate, int64_t, std::string, Blob>;

  Value() = default;  // NULL.
  Value(std::integral auto number) : held_{static_cast<int64_t>(number)} {}
  Value(std::string text) : held_{std::move(text)} {}
  Value(std::string_view text) : held_{std::string{text}} {}
  Value(const char* text) : held_{std::string{text}} {}
  Value(Blob blob) : held_{std::move(blob)} {}
  Value(Duration duration) : held_{int64_t{duration.count()}} {}
  Value(Time time) : Value{Duration{time.time_since_epoch()}} {}
  template <typename T>
  Value(const std::optional<T>& value) : Value{value ? Value{*value} : Value{}} {}

  const Held& held() const { return held_; }
  bool is_null() const { return held_.index() == 0; }

  // NULL reads as 0, or as empty. The schema's types keep out any other mismatch.
  int64_t integer() const;
  std::string text() const;  // Or a blob's bytes.
  Time time() const { return Time{Duration{integer()}}; }
  std::optional<int64_t> optional_integer() const;
  std::optional<std::string> optional_text() const;

 private:
  Held held_;
};

using Row = std::vector<Value>;
using Parameters = std::vector<Value>;

// What a committed transaction survives.
enum class Survives {
  kCrash,     // The process being killed. Costs no fsync.
  kPowerCut,  // Anything; and so does every transaction before it.
};

class Connection;

class Database {
 public:
  // SQLite. Makes the file, for its owner alone, if it is missing.
  static Result<Database> open(const Path& path);

  // PostgreSQL, at a postgres:// URL. No error shows the password. With a tenure, a transaction commits only
  // while that lasts, and the database is stale as soon as it is seen to hold anything but the commits that
  // were acknowledged.
  static Result<Database> connect(std::string url, std::optional<Tenure> tenure = {});

  Database(Database&&) noexcept;
  Database& operator=(Database&&) noexcept;
  ~Database();

  // One statement, with a `?` for each parameter, or `?1`, `?2` and so on. It is compiled once and kept, so
  // `sql` must never hold anything but the program's own words. After an error, a transaction must give up.
  Result<std::vector<Row>> query(std::string_view sql, const Parameters& parameters = {});

  // The same, but gives the number of rows changed.
  Result<int64_t> execute(std::string_view sql, const Parameters& parameters = {});

  // The same, but within a transaction it may wait to travel with the next query or the commit, which then
  // gives its error. So a transaction that only writes costs one round trip.
  Result<> defer(std::string_view sql, const Parameters& parameters = {});

  // Any number of statements, with no parameters.
  Result<> run_script(const char* sql);

  // Keeps all that `job` did if it gives a value, and none of it otherwise. If the connection is lost during
  // the commit, it is an error, though all may have been kept.
  template <typename Job>
  std::invoke_result_t<Job&, Database&> transact(Survives survives, Job job) {
    TRY(begin(survives));
    const Defer undo{[this] { roll_back_if_open(); }};
    auto outcome = job(*this);
    if (outcome) TRY(commit());
    return outcome;
  }

  // Lets the rest of this transaction wait for ten minutes at a time, and not for a few seconds.
  Result<> be_patient();

  // Connects again if the connection was lost. Only this and transact() do.
  Result<> get_ready();
  int64_t connections() const;  // How many there have been.

  // For any thread. Once it is stale, everything fails with kUnavailable.
  bool is_stale() const;
  void retire();

  bool is_postgres() const { return is_postgres_; }
  std::optional<int> shard() const { return shard_; }  // Of its tenure.

 private:
  explicit Database(std::unique_ptr<Connection> connection);
  Result<> begin(Survives survives);
  Result<> commit();
  void roll_back_if_open();

  std::unique_ptr<Connection> connection_;
  bool is_postgres_ = false;
  std::optional<int> shard_;
};

}  // namespace airlock::store
