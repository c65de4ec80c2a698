// One session with a PostgreSQL server. The only user of libpq.
#pragma once

#include <span>

#include "store/connection.h"

struct pg_conn;
struct pg_result;

namespace airlock::store::postgres {

struct Statement {
  std::string sql;
  Parameters parameters = {};
};

// The error with which the schema's advance_shard() refuses is kConflict. One that may pass is kUnavailable.
class Link {
 public:
  static Result<Link> dial(const std::string& url);

  // Sends them all at once, and gives the outcome of the last, or the first error. It waits for as long as
  // the server is never silent for `patience`.
  Result<Outcome> exchange(std::span<const Statement> statements, Duration patience);
  Result<> run_script(const char* sql, Duration patience);

  // Notices, without waiting, if the server has hung up.
  Result<> check_idle();

  bool is_broken() const { return is_broken_; }  // Then it is of no more use.
  bool is_in_transaction() const;

 private:
  struct Free {
    void operator()(pg_conn* connection) const;
    void operator()(pg_result* result) const;
  };
  using Reply = std::unique_ptr<pg_result, Free>;

  Link() = default;
  Result<> send(const std::string& name, const Parameters& parameters);
  Result<> prepare(const std::string& name, const Statement& statement);
  Result<Reply> next_reply(Duration patience);
  Result<Reply> last_reply_to_command(Duration patience);
  Failure failure_in(const Reply& reply);
  Failure break_off(std::string_view why = {});

  std::unique_ptr<pg_conn, Free> connection_;
  std::map<std::string, std::string, std::less<>> names_;  // Of the prepared statements, by their SQL.
  uint64_t names_given_ = 0;
  bool is_broken_ = false;
};

}  // namespace airlock::store::postgres
