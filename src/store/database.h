// The thin layer over SQLite, which only maintenance.cc goes round. Everything here blocks; see Store.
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

struct sqlite3;
struct sqlite3_stmt;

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

class Database {
 public:
  // Makes the file, for its owner alone, if it is missing.
  static Result<Database> open(const Path& path);

  // One statement, with a `?` for each parameter. It is compiled once and kept, so `sql` must never hold
  // anything but the program's own words.
  Result<std::vector<Row>> query(std::string_view sql, const Parameters& parameters = {});

  // The same, but gives the number of rows changed.
  Result<int64_t> execute(std::string_view sql, const Parameters& parameters = {});

  // Any number of statements, with no parameters.
  Result<> run_script(const char* sql);

  // Keeps all that `job` did if it gives a value, and none of it otherwise.
  template <typename Job>
  std::invoke_result_t<Job&, Database&> transact(Survives survives, Job job) {
    TRY(begin(survives));
    const Defer undo{[this] { roll_back_if_open(); }};
    auto outcome = job(*this);
    if (outcome) TRY(execute("COMMIT"));
    return outcome;
  }

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Database() = default;
  Result<> begin(Survives survives);
  void roll_back_if_open();
  Result<sqlite3_stmt*> compiled(std::string_view sql);
  Failure last_error() const;

  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
  std::optional<Survives> survives_;
};

}  // namespace airlock::store
