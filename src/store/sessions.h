// Sessions, and the hashes of their attach tokens. A session that is not the tenant's is kNotFound.
#pragma once

#include "model/page.h"
#include "model/session.h"
#include "store/database.h"

namespace airlock::store {

Result<> insert_session(Database& db, const Session& session, const SessionSpec& spec);
Result<Session> get_session(Database& db, const TenantId& tenant, SandboxId sandbox, SessionId id);
Result<Page<Session>> list_sessions(Database& db, const TenantId& tenant, SandboxId sandbox,
                                    const PageRequest& page);

// These two are quick for kPending and kOpen. The oldest is the one that has gone unchanged the longest.
Result<int64_t> count_sessions(Database& db, const TenantId& tenant, SandboxId sandbox, SessionState state);
Result<std::vector<Session>> oldest_sessions(Database& db, const TenantId& tenant, SandboxId sandbox,
                                             SessionState state, int64_t count);

// With its tokens.
Result<> erase_session(Database& db, const Session& session);

// Notes that a start is about to be sent, and says whether one was before.
Result<bool> note_start(Database& db, const Session& session);

// A command's can be read only while its session is pending.
Result<SessionSpec> get_session_spec(Database& db, const Session& session);

// Writes the state and the times. Past pending, a command's arguments and environment are erased.
Result<> update_session(Database& db, const Session& session);

// Why the process could not start. It comes back as kInvalid, since trying again will not help.
Result<> set_session_failure(Database& db, const Session& session, const Error& error);
Result<Error> get_session_failure(Database& db, const Session& session);

Result<> insert_token(Database& db, const Session& session, KeyId bearer, const std::string& hash,
                      Time expires_at);

// Erases all of the session's tokens but the `count` newest.
Result<> keep_newest_tokens(Database& db, const Session& session, int64_t count);

// The session that a token is for, with its `bearer`, unless the token has expired.
Result<std::optional<Session>> find_token_session(Database& db, const std::string& hash, Time now);

}  // namespace airlock::store
