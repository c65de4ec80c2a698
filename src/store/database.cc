#include "store/database.h"

#include "store/connection.h"

namespace airlock::store {

int64_t Value::integer() const { return is_null() ? 0 : std::get<int64_t>(held_); }

std::string Value::text() const { return is_null() ? "" : std::get<std::string>(held_); }

std::optional<int64_t> Value::optional_integer() const {
  return is_null() ? std::nullopt : std::optional{integer()};
}

std::optional<std::string> Value::optional_text() const {
  return is_null() ? std::nullopt : std::optional{text()};
}

Result<> Connection::check_fresh() const {
  if (!is_stale) return {};
  return fail(Code::kUnavailable, "this tenant's records are changing hands; try again");
}

Database::Database(std::unique_ptr<Connection> connection) : connection_{std::move(connection)} {}
Database::Database(Database&&) noexcept = default;
Database& Database::operator=(Database&&) noexcept = default;
Database::~Database() = default;

Result<Database> Database::open(const Path& path) {
  TRY(auto connection, open_sqlite(path));
  return Database{std::move(connection)};
}

Result<Database> Database::connect(std::string url, std::optional<Tenure> tenure) {
  TRY(auto connection, connect_postgres(std::move(url), tenure));
  Database database{std::move(connection)};
  database.is_postgres_ = true;
  if (tenure) database.shard_ = tenure->shard;
  return database;
}

Result<std::vector<Row>> Database::query(std::string_view sql, const Parameters& parameters) {
  TRY(connection_->check_fresh());
  TRY(Outcome outcome, connection_->run(sql, parameters));
  return std::move(outcome.rows);
}

Result<int64_t> Database::execute(std::string_view sql, const Parameters& parameters) {
  TRY(connection_->check_fresh());
  TRY(const Outcome outcome, connection_->run(sql, parameters));
  return outcome.changed;
}

Result<> Database::defer(std::string_view sql, const Parameters& parameters) {
  TRY(connection_->check_fresh());
  return connection_->defer(sql, parameters);
}

Result<> Database::run_script(const char* sql) {
  TRY(connection_->check_fresh());
  return connection_->run_script(sql);
}

Result<> Database::be_patient() { return connection_->be_patient(); }

Result<> Database::get_ready() {
  TRY(connection_->check_fresh());
  return connection_->get_ready();
}

int64_t Database::connections() const { return connection_->connections(); }

bool Database::is_stale() const { return connection_->is_stale; }

void Database::retire() { connection_->is_stale = true; }

Result<> Database::begin(Survives survives) {
  TRY(get_ready());
  return connection_->begin(survives);
}

Result<> Database::commit() {
  TRY(connection_->check_fresh());
  return connection_->commit();
}

void Database::roll_back_if_open() { connection_->roll_back_if_open(); }

}  // namespace airlock::store
