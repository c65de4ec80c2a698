// What each kind of database gives a Database, whose header has the contracts.
#pragma once

#include <atomic>

#include "store/database.h"

namespace airlock::store {

struct Outcome {
  std::vector<Row> rows;
  int64_t changed = 0;
};

class Connection {
 public:
  virtual ~Connection() = default;

  virtual Result<Outcome> run(std::string_view sql, const Parameters& parameters) = 0;
  virtual Result<> defer(std::string_view sql, const Parameters& parameters) = 0;
  virtual Result<> run_script(const char* sql) = 0;

  virtual Result<> begin(Survives survives) = 0;
  virtual Result<> commit() = 0;
  virtual void roll_back_if_open() = 0;  // Ends every transaction, whether or not it has committed.

  virtual Result<> be_patient() { return {}; }
  virtual Result<> get_ready() { return {}; }
  virtual int64_t connections() const { return 1; }

  Result<> check_fresh() const;

  std::atomic<bool> is_stale = false;
};

Result<std::unique_ptr<Connection>> open_sqlite(const Path& path);
Result<std::unique_ptr<Connection>> connect_postgres(std::string url, std::optional<Tenure> tenure);

}  // namespace airlock::store
