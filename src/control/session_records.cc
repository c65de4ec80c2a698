#include "control/session_records.h"

#include <algorithm>

#include "base/crypto.h"
#include "store/columns.h"
#include "store/idempotency.h"
#include "store/sandboxes.h"
#include "store/sessions.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;
using enum SessionState;

bool has_ended(const Session& session, Time now) {
  return session.state == kRevoked || session.expires_at <= now;
}

Result<> set_state(Database& db, Session& session, SessionState state, Time now) {
  session.state = state;
  session.updated_at = now;
  return store::update_session(db, session);
}

Result<SessionGrant> grant(Database& db, const Session& session, KeyId bearer, Time now) {
  SessionGrant granted{
      .session = session, .token = make_attach_token(), .token_expires_at = now + kTokenLifetime};
  TRY(store::insert_token(db, session, bearer, sha256(granted.token), granted.token_expires_at));
  return granted;
}

Result<SessionGrant> grant_again(Database& db, const Session& session, KeyId bearer, Time now) {
  TRY(store::keep_newest_tokens(db, session, kMostTokensPerSession - 1));
  return grant(db, session, bearer, now);
}

Result<SessionGrant> replay(Database& db, const store::Request& request, KeyId bearer,
                            const std::string& result_id) {
  TRY(const SessionId id, store::decode(result_id, SessionId::parse));
  const auto session = store::get_session(db, request.tenant, *request.target, id);
  if (!session && session.error().code != Code::kNotFound) return Failure{session.error()};
  if (!session || has_ended(*session, request.now)) return session_ended(id);
  return grant_again(db, *session, bearer, request.now);
}

Error::Detail too_many_open() { return {"reason", "too_many_open_sessions"}; }

Result<> make_room(Database& db, const TenantId& tenant, SandboxId sandbox, Time now) {
  TRY(const int64_t open, store::count_sessions(db, tenant, sandbox, kOpen));
  if (open >= kMostOpenSessions) {
    Failure failure =
        fail(Code::kExhausted, "sandbox {} has {} open sessions; revoke some", sandbox.text(), open);
    failure.error().details = {too_many_open()};
    return failure;
  }
  TRY(const int64_t pending, store::count_sessions(db, tenant, sandbox, kPending));
  if (pending < kMostPendingSessions) return {};
  TRY(const auto oldest, store::oldest_sessions(db, tenant, sandbox, kPending, 1));
  if (oldest.front().updated_at + kTokenLifetime <= now) return store::erase_session(db, oldest.front());
  return fail(Code::kExhausted, "sandbox {} has {} pending sessions; attach to some, or revoke some",
              sandbox.text(), pending);
}

Result<SessionGrant> record_create(Database& db, const store::Request& request, SessionKind kind,
                                   const SessionSpec& spec, const Result<>& reachable, KeyId bearer) {
  TRY(const auto earlier, store::find_replay(db, request));
  if (earlier) return replay(db, request, bearer, *earlier);

  const SandboxId sandbox = *request.target;
  TRY(store::get_sandbox_state(db, request.tenant, sandbox));
  TRY(reachable);
  TRY(make_room(db, request.tenant, sandbox, request.now));

  const auto* target = std::get_if<PortSpec>(&spec);
  const Session session{.id = SessionId::random(kind),
                        .tenant = request.tenant,
                        .sandbox = sandbox,
                        .created_at = request.now,
                        .updated_at = request.now,
                        .expires_at = request.now + kSessionLifetime,
                        .target = target != nullptr ? std::optional{*target} : std::nullopt};
  TRY(store::insert_session(db, session, spec));
  TRY(store::record_replay(db, request, session.id.text()));
  return grant(db, session, bearer, request.now);
}

Result<Opening> record_open(Database& db, const Session& known, bool interactive, Time now) {
  TRY(Session session, store::get_session(db, known.tenant, known.sandbox, known.id));
  if (has_ended(session, now)) return session_ended(session.id);
  Opening opening;
  if (session.state == kFailed) {
    TRY(opening.failed_start, store::get_session_failure(db, session));
  } else if (session.state == kPending || session.id.kind == SessionKind::kFileWatch) {
    TRY(opening.to_start, store::get_session_spec(db, session));
    const auto* command = std::get_if<CommandSpec>(&*opening.to_start);
    if (command != nullptr && command->pty && !interactive) {
      return invalid_field("pty", "needs a WebSocket to start its command");
    }
    if (command != nullptr) {
      TRY(opening.tried_before, store::note_start(db, session));
    }
    TRY(set_state(db, session, command != nullptr ? kPending : kOpen, now));
  }
  return opening;
}

}  // namespace

bool is_too_many_open(const Error& error) { return error.details == std::vector{too_many_open()}; }

Task<Result<SessionGrant>> SessionRecords::create(TenantId tenant, SandboxId sandbox, SessionKind kind,
                                                  SessionSpec spec, std::optional<Idempotency> idempotency,
                                                  Result<> reachable, KeyId bearer) {
  const store::Request request{
      .tenant = tenant, .idempotency = idempotency, .target = sandbox, .now = clock_.now()};
  co_return co_await store_.write(Survives::kCrash, [&](Database& db) {
    return record_create(db, request, kind, spec, reachable, bearer);
  });
}

Task<Result<SessionGrant>> SessionRecords::renew(TenantId tenant, SandboxId sandbox, SessionId id,
                                                 KeyId bearer) {
  const Time now = clock_.now();
  co_return co_await store_.write(Survives::kCrash, [&](Database& db) -> Result<SessionGrant> {
    TRY(Session session, store::get_session(db, tenant, sandbox, id));
    if (session.state == kRevoked) return session_ended(id);
    session.updated_at = now;
    session.expires_at = now + kSessionLifetime;
    TRY(store::update_session(db, session));
    return grant_again(db, session, bearer, now);
  });
}

Task<Result<Session>> SessionRecords::get(TenantId tenant, SandboxId sandbox, SessionId id) {
  co_return co_await store_.read([&](Database& db) { return store::get_session(db, tenant, sandbox, id); });
}

Task<Result<Page<Session>>> SessionRecords::list(TenantId tenant, SandboxId sandbox, PageRequest page) {
  co_return co_await store_.read([&](Database& db) -> Result<Page<Session>> {
    TRY(store::get_sandbox_state(db, tenant, sandbox));
    return store::list_sessions(db, tenant, sandbox, page);
  });
}

// The one change here that a power cut must not undo.
Task<Result<Session>> SessionRecords::revoke(TenantId tenant, SandboxId sandbox, SessionId id) {
  const Time now = clock_.now();
  co_return co_await store_.write(Survives::kPowerCut, [&](Database& db) -> Result<Session> {
    TRY(Session session, store::get_session(db, tenant, sandbox, id));
    if (session.state != kRevoked) TRY(set_state(db, session, kRevoked, now));
    TRY(store::keep_newest_tokens(db, session, 0));
    return session;
  });
}

Task<Result<Session>> SessionRecords::authenticate(SessionId id, std::string token) {
  if (!is_attach_token(token))
    co_return fail(Code::kInvalid, "an attach token is dpt_ followed by 64 hex digits");
  const Time now = clock_.now();
  CO_TRY(const auto session, co_await store_.read([&](Database& db) {
    return store::find_token_session(db, sha256(token), now);
  }));
  if (!session) co_return fail(Code::kUnauthenticated, "the attach token is unknown or has expired");
  if (session->id != id) co_return fail(Code::kForbidden, "the attach token is for another session");
  co_return *session;
}

Task<Result<Opening>> SessionRecords::open(Session session, bool interactive) {
  const Time now = clock_.now();
  co_return co_await store_.write(Survives::kCrash,
                                  [&](Database& db) { return record_open(db, session, interactive, now); });
}

Task<Result<>> SessionRecords::started(Session session) {
  const Time now = clock_.now();
  co_return co_await store_.write(Survives::kCrash, [&](Database& db) -> Result<> {
    TRY(Session current, store::get_session(db, session.tenant, session.sandbox, session.id));
    return current.state == kPending ? set_state(db, current, kOpen, now) : Result<>{};
  });
}

Task<Result<>> SessionRecords::erase_idle(TenantId tenant, SandboxId sandbox, std::set<SessionId> busy) {
  co_return co_await store_.write(Survives::kCrash, [&](Database& db) -> Result<> {
    TRY(auto open, store::oldest_sessions(db, tenant, sandbox, kOpen, kMostOpenSessions));
    if (std::ssize(open) < kMostOpenSessions) return {};
    std::erase_if(open, [&](const Session& session) { return busy.contains(session.id); });
    open.resize(std::min<size_t>(open.size(), kMostOpenSessions / 4));
    for (const Session& session : open) TRY(store::erase_session(db, session));
    return {};
  });
}

Task<Result<>> SessionRecords::end(Session session, std::optional<Error> failed_start) {
  const Time now = clock_.now();
  co_return co_await store_.write(Survives::kCrash, [&](Database& db) -> Result<> {
    TRY(Session current, store::get_session(db, session.tenant, session.sandbox, session.id));
    if (current.state != kPending && current.state != kOpen) return {};
    if (failed_start) TRY(store::set_session_failure(db, current, *failed_start));
    return set_state(db, current, failed_start ? kFailed : kClosed, now);
  });
}

}  // namespace airlock::control
