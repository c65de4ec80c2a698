#include <fcntl.h>
#include <sqlite3.h>

#include "base/log.h"
#include "store/connection.h"

namespace airlock::store {
namespace {

// secure_delete keeps an erased environment from lingering in free pages. The log has a copy until it is
// written over.
//
// Checkpoints stay on the one connection, though each holds up a commit for its syncs. Before SQLite 3.51.3,
// a checkpoint that races with another connection's commit can corrupt the database (the "WAL-reset bug").
constexpr const char* kSettings = R"(
  PRAGMA busy_timeout = 5000;
  PRAGMA journal_mode = WAL;
  PRAGMA journal_size_limit = 16777216;
  PRAGMA foreign_keys = ON;
  PRAGMA secure_delete = ON;
  PRAGMA temp_store = MEMORY;
)";

// SQLite copies nothing: the value must last until the statement is reset.
int bind(sqlite3_stmt* statement, int index, const Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value.held())) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* text = std::get_if<std::string>(&value.held())) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&value.held())) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), SQLITE_STATIC);
  }
  return sqlite3_bind_null(statement, index);
}

Value column(sqlite3_stmt* statement, int index) {
  const int type = sqlite3_column_type(statement, index);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return sqlite3_column_int64(statement, index);
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, index));
  return std::string_view{bytes, static_cast<size_t>(sqlite3_column_bytes(statement, index))};
}

struct Close {
  void operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};

class Sqlite final : public Connection {
 public:
  Result<> open(const Path& path) {
    sqlite3* handle = nullptr;
    const int status = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(handle);
    if (status != SQLITE_OK) return last_error();
    return run_script(kSettings);
  }

  Result<Outcome> run(std::string_view sql, const Parameters& parameters) override {
    TRY(sqlite3_stmt* const statement, compiled(sql));
    if (std::cmp_not_equal(parameters.size(), sqlite3_bind_parameter_count(statement))) {
      return fail(Code::kInternal, "database: the wrong number of parameters for {}", sql);
    }
    const Defer reset{[statement] {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    }};
    for (int index = 1; const Value& parameter : parameters) {
      if (bind(statement, index++, parameter) != SQLITE_OK) return last_error();
    }

    Outcome outcome;
    for (int status = sqlite3_step(statement); status != SQLITE_DONE; status = sqlite3_step(statement)) {
      if (status != SQLITE_ROW) return last_error();
      Row& row = outcome.rows.emplace_back(sqlite3_column_count(statement));
      for (int index = 0; Value & value : row) value = column(statement, index++);
    }
    outcome.changed = sqlite3_changes64(handle_.get());
    return outcome;
  }

  Result<> defer(std::string_view sql, const Parameters& parameters) override {
    TRY(run(sql, parameters));
    return {};
  }

  Result<> run_script(const char* sql) override {
    if (sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) return last_error();
    return {};
  }

  Result<> begin(Survives survives) override {
    if (survives_ != survives) {
      TRY(run_script(survives == Survives::kPowerCut ? "PRAGMA synchronous = FULL"
                                                     : "PRAGMA synchronous = NORMAL"));
      survives_ = survives;
    }
    return defer("BEGIN IMMEDIATE", {});
  }

  Result<> commit() override { return defer("COMMIT", {}); }

  void roll_back_if_open() override {
    if (sqlite3_get_autocommit(handle_.get()) != 0) return;
    if (const auto undone = run("ROLLBACK", {}); !undone) log::error("roll back: {}", undone.error().message);
  }

 private:
  Result<sqlite3_stmt*> compiled(std::string_view sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) return found->second.get();
    const std::string text{sql};
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v3(handle_.get(), text.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr) !=
        SQLITE_OK) {
      return last_error();
    }
    statements_[text].reset(statement);
    return statement;
  }

  // A full disk is the host's trouble, so it is not kNoSpace, which tells a client of its sandbox's disk.
  Failure last_error() const {
    const int status = sqlite3_errcode(handle_.get());
    const bool may_pass = status == SQLITE_BUSY || status == SQLITE_FULL;
    return fail(may_pass ? Code::kUnavailable : Code::kInternal, "database: {}",
                sqlite3_errmsg(handle_.get()));
  }

  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
  std::optional<Survives> survives_;
};

}  // namespace

Result<std::unique_ptr<Connection>> open_sqlite(const Path& path) {
  if (!file_exists(path)) {
    TRY(open_file(path, O_WRONLY | O_CREAT, 0600));  // SQLite gives its other files the same mode.
    TRY(sync_path(std::filesystem::absolute(path).parent_path()));
  }
  auto sqlite = std::make_unique<Sqlite>();
  TRY(sqlite->open(path));
  return sqlite;
}

}  // namespace airlock::store
