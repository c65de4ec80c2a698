#include "store/sessions.h"

#include <algorithm>

#include "store/columns.h"
#include "store/paging.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "sessions";
constexpr std::string_view kColumns =
    "tenant, id, sandbox_id, state, created_at, updated_at, expires_at, port, protocol";

Result<Session> read_session(const Row& row) {
  Session session{.tenant = {row[0].text()},
                  .created_at = row[4].time(),
                  .updated_at = row[5].time(),
                  .expires_at = row[6].time()};
  TRY(session.id, decode(row[1], SessionId::parse));
  TRY(session.sandbox, decode(row[2], SandboxId::parse));
  TRY(session.state, decode(row[3], parse_session_state));
  if (!row[7].is_null()) {
    session.target = {.port = static_cast<uint16_t>(row[7].integer())};
    TRY(session.target->protocol, decode(row[8], parse_port_protocol));
  }
  return session;
}

Result<Row> select_from(Database& db, const Session& session, std::string_view columns) {
  TRY(auto rows, db.query(fmt::format("SELECT {} FROM sessions WHERE tenant = ? AND id = ?", columns),
                          {session.tenant.name, session.id.text()}));
  if (rows.empty()) return no_such_session(session.id);
  return std::move(rows[0]);
}

constexpr std::string_view kCommandColumns =
    "argv, path, env, user_name, timeout, open_stdin, pty_cols, pty_rows";

Row write_command(const CommandSpec& spec) {
  return {pack(spec.argv),
          spec.cwd,
          pack(spec.env),
          spec.user,
          spec.timeout,
          spec.open_stdin,
          spec.pty ? spec.pty->cols : Value{},
          spec.pty ? spec.pty->rows : Value{}};
}

CommandSpec read_command(const Row& row) {
  CommandSpec spec{.argv = unpack(row[0]),
                   .cwd = row[1].optional_text(),
                   .env = unpack_environment(row[2]),
                   .user = row[3].optional_text(),
                   .open_stdin = row[5].integer() != 0};
  if (!row[4].is_null()) spec.timeout = Duration{row[4].integer()};
  if (!row[6].is_null()) spec.pty = {.cols = row[6].integer(), .rows = row[7].integer()};
  return spec;
}

constexpr std::string_view kWatchColumns = "path, watch_subtree, user_name";

Row write_watch(const WatchSpec& spec) { return {spec.path, spec.recursive, spec.user}; }

WatchSpec read_watch(const Row& row) {
  return {.path = row[0].text(), .recursive = row[1].integer() != 0, .user = row[2].optional_text()};
}

}  // namespace

Result<> insert_session(Database& db, const Session& session, const SessionSpec& spec) {
  Parameters values{session.tenant.name,
                    session.id.text(),
                    session.sandbox.text(),
                    name_of(session.state),
                    session.created_at,
                    session.updated_at,
                    session.expires_at,
                    session.target ? int64_t{session.target->port} : Value{},
                    session.target ? name_of(session.target->protocol) : Value{}};
  std::string columns{kColumns};
  const auto add = [&](std::string_view names, Row row) {
    columns.append(", ").append(names);
    std::ranges::move(row, std::back_inserter(values));
  };
  if (const auto* command = std::get_if<CommandSpec>(&spec)) add(kCommandColumns, write_command(*command));
  if (const auto* watch = std::get_if<WatchSpec>(&spec)) add(kWatchColumns, write_watch(*watch));
  return db.defer(fmt::format("INSERT INTO sessions ({}) VALUES ({})", columns, marks(values.size())),
                  values);
}

Result<Session> get_session(Database& db, const TenantId& tenant, SandboxId sandbox, SessionId id) {
  TRY(const auto rows,
      db.query(
          fmt::format("SELECT {} FROM sessions WHERE tenant = ? AND id = ? AND sandbox_id = ?", kColumns),
          {tenant.name, id.text(), sandbox.text()}));
  if (rows.empty()) return no_such_session(id);
  return read_session(rows[0]);
}

Result<Page<Session>> list_sessions(Database& db, const TenantId& tenant, SandboxId sandbox,
                                    const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(const auto after, Position::from(kList, page));
  const std::string sql = fmt::format(
      "SELECT {} FROM sessions WHERE tenant = ? AND sandbox_id = ? AND (created_at, id) < (?, ?) "
      "ORDER BY created_at DESC, id DESC LIMIT ?",
      kColumns);
  TRY(const auto rows, db.query(sql, {tenant.name, sandbox.text(), after.created_at, after.id, size + 1}));
  return page_of(kList, rows, size, read_session);
}

// The state is in the text, or the partial index would not be used.
Result<int64_t> count_sessions(Database& db, const TenantId& tenant, SandboxId sandbox, SessionState state) {
  const std::string sql = fmt::format(
      "SELECT count(*) FROM sessions WHERE tenant = ? AND sandbox_id = ? AND state = '{}'", name_of(state));
  TRY(const auto rows, db.query(sql, {tenant.name, sandbox.text()}));
  return rows[0][0].integer();
}

Result<std::vector<Session>> oldest_sessions(Database& db, const TenantId& tenant, SandboxId sandbox,
                                             SessionState state, int64_t count) {
  const std::string sql = fmt::format(
      "SELECT {} FROM sessions WHERE tenant = ? AND sandbox_id = ? AND state = '{}' ORDER BY updated_at "
      "LIMIT ?",
      kColumns, name_of(state));
  TRY(const auto rows, db.query(sql, {tenant.name, sandbox.text(), count}));
  std::vector<Session> sessions;
  for (const Row& row : rows) {
    TRY(sessions.emplace_back(), read_session(row));
  }
  return sessions;
}

Result<> erase_session(Database& db, const Session& session) {
  return db.defer("DELETE FROM sessions WHERE tenant = ? AND id = ?",
                  {session.tenant.name, session.id.text()});
}

Result<bool> note_start(Database& db, const Session& session) {
  TRY(const int64_t changed,
      db.execute("UPDATE sessions SET start_tried = 1 WHERE tenant = ? AND id = ? AND start_tried IS NULL",
                 {session.tenant.name, session.id.text()}));
  return changed == 0;
}

Result<SessionSpec> get_session_spec(Database& db, const Session& session) {
  if (session.target) return *session.target;
  if (session.id.kind == SessionKind::kFileWatch) {
    TRY(const Row row, select_from(db, session, kWatchColumns));
    return read_watch(row);
  }
  TRY(const Row row, select_from(db, session, kCommandColumns));
  return read_command(row);
}

Result<> update_session(Database& db, const Session& session) {
  const std::string sql = fmt::format(
      "UPDATE sessions SET state = ?, updated_at = ?, expires_at = ?{} WHERE tenant = ? AND id = ?",
      session.state == SessionState::kPending ? "" : ", argv = NULL, env = NULL");
  return db.defer(sql, {name_of(session.state), session.updated_at, session.expires_at, session.tenant.name,
                        session.id.text()});
}

Result<> set_session_failure(Database& db, const Session& session, const Error& error) {
  std::vector<std::string> strings{error.message};
  for (const auto& [key, value] : error.details) strings.insert(strings.end(), {key, value});
  return db.defer("UPDATE sessions SET failure = ? WHERE tenant = ? AND id = ?",
                  {pack(strings), session.tenant.name, session.id.text()});
}

Result<Error> get_session_failure(Database& db, const Session& session) {
  TRY(const Row row, select_from(db, session, "failure"));
  const auto strings = unpack(row[0]);
  Error error{.code = Code::kInvalid, .message = strings.at(0)};
  for (size_t i = 1; i + 1 < strings.size(); i += 2) error.details.push_back({strings[i], strings[i + 1]});
  return error;
}

Result<> insert_token(Database& db, const Session& session, KeyId bearer, const std::string& hash,
                      Time expires_at) {
  return db.defer(
      "INSERT INTO attach_tokens (hash, tenant, session_id, expires_at, key_id) VALUES (?, ?, ?, ?, ?)",
      {hash, session.tenant.name, session.id.text(), expires_at, bearer.text()});
}

Result<> keep_newest_tokens(Database& db, const Session& session, int64_t count) {
  return db.defer(
      "DELETE FROM attach_tokens WHERE tenant = ? AND session_id = ? AND hash NOT IN "
      "(SELECT hash FROM attach_tokens WHERE tenant = ? AND session_id = ? "
      "ORDER BY expires_at DESC LIMIT ?)",
      {session.tenant.name, session.id.text(), session.tenant.name, session.id.text(), count});
}

Result<std::optional<Session>> find_token_session(Database& db, const std::string& hash, Time now) {
  TRY(const auto tokens,
      db.query("SELECT tenant, session_id, key_id FROM attach_tokens WHERE hash = ? AND expires_at > ?",
               {hash, now}));
  if (tokens.empty()) return std::nullopt;
  TRY(const SessionId id, decode(tokens[0][1], SessionId::parse));
  TRY(const Row row, select_from(db, {.id = id, .tenant = {tokens[0][0].text()}}, kColumns));
  TRY(Session session, read_session(row));
  TRY(session.bearer, decode(tokens[0][2], KeyId::parse));
  return session;
}

}  // namespace airlock::store
