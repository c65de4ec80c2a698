#include "store/postgres/link.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "store/postgres/library.h"
#include "store/postgres/spelling.h"

namespace airlock::store::postgres {
namespace {

constexpr int kLeastVersion = 14;

// Types, as in the server's pg_type.dat.
constexpr Oid kBoolean = 16;
constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr Oid kText = 25;
constexpr std::array<Oid, 5> kNumbers{kBigint, 21 /* smallint */, 23 /* integer */, 26 /* oid */,
                                      1700 /* numeric, as a sum is */};

// In the order of Value's alternatives. The server infers the type of a NULL.
constexpr std::array<Oid, 4> kParameterTypes{0, kBigint, kText, kBytea};

// How SQLSTATEs start: the connection, a server that has become a standby, a deadlock, a lack of resources, a
// lock that was not had in time, an operator's doing, and I/O.
constexpr std::array<std::string_view, 7> kMayPass{"08", "25", "40", "53", "55P03", "57", "58"};
constexpr std::string_view kReadOnly = "25006";
constexpr std::string_view kFenced = "AL001";

const Library& pq() { return *library(); }

std::string first_line(std::string_view text) { return std::string{trim(split(text, '\n').front())}; }

std::string_view field(const PGresult* result, int which) {
  const char* const text = pq().resultErrorField(result, which);
  return text == nullptr ? "" : text;
}

// libpq's errors quote a URL that it cannot parse, and the parts of a password that it takes for a host.
Result<> check_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(Library::conninfoFree)> parsed{
      pq().conninfoParse(url.c_str(), nullptr), pq().conninfoFree};
  const bool is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
  const size_t last_at = url.rfind('@');
  if (is_url && parsed &&
      (last_at == std::string::npos || last_at == url.find_first_of("@/?", url.find("//") + 2))) {
    return {};
  }
  return fail(
      Code::kInvalid,
      "the database's URL must be like postgres://USER:PASSWORD@HOST:PORT/NAME?sslmode=verify-full, with "
      "any @, /, ? or % inside a part percent-encoded");
}

Value column(const PGresult* result, int row, int index) {
  if (pq().getisnull(result, row, index) != 0) return {};
  const char* const start = pq().getvalue(result, row, index);
  const std::string_view text{start, static_cast<size_t>(pq().getlength(result, row, index))};
  const Oid type = pq().ftype(result, index);
  if (type == kBoolean) return text == "t";
  if (type == kBytea) {
    size_t size = 0;
    const std::unique_ptr<unsigned char, decltype(Library::freemem)> bytes{
        pq().unescapeBytea(reinterpret_cast<const unsigned char*>(start), &size), pq().freemem};
    if (!bytes) throw std::bad_alloc{};
    return std::string{reinterpret_cast<const char*>(bytes.get()), size};
  }
  if (std::ranges::count(kNumbers, type) > 0) {
    if (const auto number = parse_number<int64_t>(text)) return *number;
  }
  return from_stored_text(text);
}

Outcome outcome_in(PGresult* result) {
  Outcome outcome{.rows = std::vector<Row>(static_cast<size_t>(pq().ntuples(result))),
                  .changed = parse_number<int64_t>(pq().cmdTuples(result)).value_or(0)};
  for (int number = 0; Row & row : outcome.rows) {
    row.resize(static_cast<size_t>(pq().nfields(result)));
    for (int index = 0; Value & value : row) value = column(result, number, index++);
    ++number;
  }
  return outcome;
}

bool has_succeeded(const PGresult* result) {
  return pq().resultStatus(result) == PGRES_COMMAND_OK || pq().resultStatus(result) == PGRES_TUPLES_OK;
}

bool wait_for(int socket, int events, Duration limit) {
  pollfd watch{.fd = socket, .events = static_cast<short>(events), .revents = 0};
  return ::poll(&watch, 1, static_cast<int>(limit / 1ms)) != 0;  // After a signal, the caller comes again.
}

// libpq may take only part of a TLS record of over 8 KiB, such as poolers and managed services send. The rest
// has left the socket, so a wait for that would never end. Later releases, such as 15.19, take it all.
bool has_decrypted_input(PGconn* connection) {
  const auto* const tls = static_cast<const ssl_st*>(pq().sslStruct(connection, "OpenSSL"));
  return tls != nullptr && pq().ssl_pending != nullptr && pq().ssl_pending(tls) > 0;
}

}  // namespace

void Link::Free::operator()(pg_conn* connection) const { pq().finish(connection); }
void Link::Free::operator()(pg_result* result) const { pq().clear(result); }

// The URL overrides the settings before it, and not those after.
Result<Link> Link::dial(const std::string& url) {
  TRY(library());
  TRY(check_url(url));
  const std::array<const char*, 6> keys{"connect_timeout",           "target_session_attrs",
                                        "fallback_application_name", "dbname",
                                        "client_encoding",           nullptr};
  const std::array<const char*, 6> values{"5", "read-write", "airlock", url.c_str(), "UTF8", nullptr};
  Link link;
  link.connection_.reset(pq().connectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
  PGconn* const connection = link.connection_.get();
  if (pq().status(connection) != CONNECTION_OK || pq().setnonblocking(connection, 1) != 0)
    return link.break_off();
  pq().setNoticeProcessor(
      connection, [](void*, const char* notice) { log::debug("database: {}", notice); }, nullptr);

  if (const int version = pq().serverVersion(connection) / 10000; version < kLeastVersion) {
    return fail(Code::kUnsupported, "the database is PostgreSQL {}; it must be {} or later", version,
                kLeastVersion);
  }
  const char* const encoding = pq().parameterStatus(connection, "server_encoding");
  if (encoding == nullptr || std::string_view{encoding} != "UTF8") {
    return fail(Code::kUnsupported, "the database must be created with ENCODING 'UTF8'");
  }
  return link;
}

Result<Outcome> Link::exchange(std::span<const Statement> statements, Duration patience) {
  PGconn* const connection = connection_.get();
  if (pq().enterPipelineMode(connection) == 0) return break_off();
  std::vector<const Statement*> commands;  // Null but for those that prepare one.
  for (const Statement& statement : statements) {
    const auto [entry, is_new] = names_.try_emplace(statement.sql);
    if (is_new) {
      entry->second = fmt::format("s{}", ++names_given_);
      TRY(prepare(entry->second, statement));
      commands.push_back(&statement);
    }
    TRY(send(entry->second, statement.parameters));
    commands.push_back(nullptr);
  }
  if (pq().pipelineSync(connection) == 0) return break_off();

  Reply last;
  std::optional<Failure> failure;
  for (const Statement* const prepared : commands) {
    TRY(last, last_reply_to_command(patience));
    if (has_succeeded(last.get())) continue;
    if (!failure) failure = failure_in(last);  // The server skips the rest.
    if (is_broken_) return *failure;
    if (prepared != nullptr) names_.erase(prepared->sql);
  }
  TRY(const Reply end, next_reply(patience));
  if (pq().resultStatus(end.get()) != PGRES_PIPELINE_SYNC || pq().exitPipelineMode(connection) == 0)
    return break_off();
  if (failure) return *failure;
  return outcome_in(last.get());
}

Result<> Link::run_script(const char* sql, Duration patience) {
  if (pq().sendQuery(connection_.get(), sql) == 0) return break_off();
  TRY(const Reply last, last_reply_to_command(patience));
  if (!has_succeeded(last.get())) return failure_in(last);
  return {};
}

Result<> Link::check_idle() {
  while (wait_for(pq().socket(connection_.get()), POLLIN, 0s)) {
    if (pq().consumeInput(connection_.get()) == 0) return break_off();
  }
  return {};
}

bool Link::is_in_transaction() const { return pq().transactionStatus(connection_.get()) != PQTRANS_IDLE; }

Result<> Link::prepare(const std::string& name, const Statement& statement) {
  std::vector<Oid> types;
  types.reserve(statement.parameters.size());
  for (const Value& value : statement.parameters) types.push_back(kParameterTypes.at(value.held().index()));
  const std::string sql = with_numbered_marks(statement.sql);
  if (pq().sendPrepare(connection_.get(), name.c_str(), sql.c_str(), static_cast<int>(types.size()),
                       types.data()) == 0) {
    return break_off();
  }
  return {};
}

// Only blobs go as binary, so that a number suits whatever type was inferred when it was first NULL.
Result<> Link::send(const std::string& name, const Parameters& parameters) {
  const size_t count = parameters.size();
  std::vector<std::string> texts(count);
  std::vector<const char*> values(count);
  std::vector<int> sizes(count);
  std::vector<int> is_binary(count);
  for (size_t i = 0; i < count; ++i) {
    const Value::Held& held = parameters[i].held();
    if (const auto* blob = std::get_if<Blob>(&held)) {
      values[i] = blob->bytes.data();
      sizes[i] = static_cast<int>(blob->bytes.size());
      is_binary[i] = 1;
    } else if (!parameters[i].is_null()) {
      const auto* text = std::get_if<std::string>(&held);
      texts[i] = text != nullptr ? to_stored_text(*text) : std::to_string(parameters[i].integer());
      values[i] = texts[i].c_str();
    }
  }
  if (pq().sendQueryPrepared(connection_.get(), name.c_str(), static_cast<int>(count), values.data(),
                             sizes.data(), is_binary.data(), /*resultFormat=*/0) == 0) {
    return break_off();
  }
  return {};
}

Result<Link::Reply> Link::next_reply(Duration patience) {
  PGconn* const connection = connection_.get();
  while (true) {
    const int unsent = pq().flush(connection);
    if (unsent < 0) return break_off();
    if (pq().isBusy(connection) == 0) return Reply{pq().getResult(connection)};
    if (!has_decrypted_input(connection) &&
        !wait_for(pq().socket(connection), unsent > 0 ? POLLIN | POLLOUT : POLLIN, patience)) {
      return break_off(fmt::format("it has not answered for {} seconds", patience / 1s));
    }
    if (pq().consumeInput(connection) == 0) return break_off();
  }
}

// The replies to a command end with a null one. Nothing follows an error but that.
Result<Link::Reply> Link::last_reply_to_command(Duration patience) {
  for (Reply last;;) {
    TRY(Reply reply, next_reply(patience));
    if (!reply) return last;
    if (field(reply.get(), PG_DIAG_SEVERITY_NONLOCALIZED) == "FATAL") {
      return break_off(field(reply.get(), PG_DIAG_MESSAGE_PRIMARY));
    }
    last = std::move(reply);
  }
}

// An error's detail may quote a row, and so is left out.
Failure Link::failure_in(const Reply& reply) {
  const std::string_view state = field(reply.get(), PG_DIAG_SQLSTATE);
  const std::string_view message = field(reply.get(), PG_DIAG_MESSAGE_PRIMARY);
  if (state.empty() || state == kReadOnly) return break_off(message);
  const bool may_pass =
      std::ranges::any_of(kMayPass, [&](std::string_view start) { return state.starts_with(start); });
  const Code code = may_pass ? Code::kUnavailable : Code::kInternal;
  return fail(state == kFenced ? Code::kConflict : code, "database: {}", message);
}

Failure Link::break_off(std::string_view why) {
  is_broken_ = true;
  return fail(Code::kUnavailable, "{}", first_line(why.empty() ? pq().errorMessage(connection_.get()) : why));
}

}  // namespace airlock::store::postgres
