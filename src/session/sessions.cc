#include "session/sessions.h"

#include "base/log.h"
#include "session/attachments.h"
#include "session/shield.h"
#include "session/tether.h"

namespace airlock::session {
namespace {

// Applies the defaults of `kind`, and checks the result.
Result<> complete(SessionKind kind, SessionSpec& spec) {
  auto* command = std::get_if<CommandSpec>(&spec);
  if ((command == nullptr) != (kind == SessionKind::kFileWatch)) {
    return fail(Code::kInternal, "the wrong kind of spec for a {} session", name_of(kind));
  }
  if (command == nullptr) return validate(std::get<WatchSpec>(spec));
  if (kind == SessionKind::kTerminal) {
    if (command->argv.empty()) command->argv = {"/bin/sh"};
    command->pty = command->pty.value_or(PtySize{});
    TRY(validate(*command->pty, "size"));
  }
  return validate(*command);
}

agent::ProcessSpec process_spec(const Tether& tether, CommandSpec command, bool interactive) {
  command.env.merge(Environment{tether.sandbox().env()});  // Keeps the command's own values.
  return {.id = tether.session().id.text(),
          .argv = std::move(command.argv),
          .user = command.user.value_or(""),
          .cwd = command.cwd.value_or(""),
          .env = std::move(command.env),
          .open_input = command.open_stdin && interactive,
          .terminal = command.pty.transform(terminal_size),
          .timeout = command.timeout};
}

}  // namespace

Sessions::Sessions(const Executor& executor, control::Control& control, Clock& clock, ConnectionLimits limits)
    : sandboxes_{control.sandboxes()},
      records_{control.session_records()},
      clock_{clock},
      agents_{sandboxes_, clock, limits},
      background_{executor},
      replays_{background_, clock} {}

Task<Result<SessionGrant>> Sessions::create(TenantId tenant, SandboxId sandbox, SessionKind kind,
                                            SessionSpec spec, std::optional<Idempotency> idempotency) {
  CO_TRY(complete(kind, spec));
  if (idempotency) CO_TRY(validate(*idempotency));
  co_return co_await records_.create(std::move(tenant), sandbox, kind, std::move(spec),
                                     std::move(idempotency));
}

Task<Result<SessionGrant>> Sessions::renew(TenantId tenant, SandboxId sandbox, SessionId id) {
  return records_.renew(std::move(tenant), sandbox, id);
}

Task<Result<Session>> Sessions::get(TenantId tenant, SandboxId sandbox, SessionId id) {
  return records_.get(std::move(tenant), sandbox, id);
}

Task<Result<Page<Session>>> Sessions::list(TenantId tenant, SandboxId sandbox, PageRequest page) {
  return records_.list(std::move(tenant), sandbox, std::move(page));
}

// An attach has its tether before it reads the record, so it meets either this or the revoked record.
Task<Result<Session>> Sessions::revoke(TenantId tenant, SandboxId sandbox, SessionId id) {
  CO_TRY(const Session session, co_await records_.revoke(std::move(tenant), sandbox, id));
  if (const auto found = tethers_.find(id); found != tethers_.end()) found->second.lock()->revoke();
  co_return session;
}

Task<Result<Session>> Sessions::authenticate(SessionId id, std::string token) {
  return records_.authenticate(id, std::move(token));
}

// The record says "started" only once there is a connection to start it on.
Task<Sessions::Attached> Sessions::attach(Session session, AttachOptions options) {
  if (session.id.kind == SessionKind::kTerminal && !options.interactive) {
    co_return fail(Code::kInvalid, "a terminal session needs a WebSocket");
  }
  CO_TRY(auto tether, tether_for(session));
  CO_TRY(auto client, co_await agents_.connect(session.tenant, session.sandbox));
  co_return co_await shield(background_, open(std::move(tether), std::move(client), options));
}

Result<std::shared_ptr<Tether>> Sessions::tether_for(const Session& session) {
  TRY(auto sandbox, sandboxes_.find(session.tenant, session.sandbox));
  if (const auto found = tethers_.find(session.id); found != tethers_.end()) return found->second.lock();
  const std::shared_ptr<Tether> tether{new Tether{session, std::move(sandbox), clock_},
                                       [this](Tether* unused) {
                                         tethers_.erase(unused->session().id);
                                         delete unused;
                                       }};
  tethers_.emplace(session.id, tether);
  return tether;
}

Task<Sessions::Attached> Sessions::open(std::shared_ptr<Tether> tether, agent::Client client,
                                        AttachOptions options) {
  const auto turn = co_await tether->take_turn();
  CO_TRY(auto opening, co_await records_.open(tether->session(), options.interactive));
  CO_TRY(tether->check());
  if (opening.failed_start) co_return attach_to_failed_start(tether, *std::move(opening.failed_start));

  if (!opening.to_start) {
    const agent::ById process{tether->session().id.text()};
    CO_TRY(auto stream, co_await tether->guard(client.attach(process, options.resume_from.value_or(0))));
    co_return follow(tether, std::move(stream));
  }
  if (const auto* spec = std::get_if<WatchSpec>(&*opening.to_start)) {
    const agent::Location directory{.path = spec->path, .user = spec->user.value_or("")};
    CO_TRY(auto watch, co_await tether->guard(client.watch(directory, spec->recursive)));
    co_return attach_to_watch(tether, std::move(watch), options.resume_from.has_value());
  }
  co_return co_await start(tether, std::move(client), std::get<CommandSpec>(*std::move(opening.to_start)),
                           options);
}

Task<Sessions::Attached> Sessions::start(std::shared_ptr<Tether> tether, agent::Client client,
                                         CommandSpec spec, AttachOptions options) {
  auto stream = co_await client.start(process_spec(*tether, std::move(spec), options.interactive));
  if (stream) co_return follow(tether, *std::move(stream));
  CO_TRY(tether->check());

  // Without an answer the process may be running. The session stays open, and the next attach finds out.
  const Error& error = stream.error();
  if (error.code == Code::kUnavailable || error.code == Code::kTimeout) co_return Failure{error};
  co_await record_end(tether->session(), error);
  co_return attach_to_failed_start(tether, error);
}

std::unique_ptr<Attachment> Sessions::follow(std::shared_ptr<Tether> tether, agent::ProcessStream stream) {
  auto on_exit = [this, session = tether->session()] {
    background_.spawn(record_end(session, std::nullopt));
  };
  return attach_to_process(std::move(tether), agents_, std::move(stream), std::move(on_exit));
}

// The reader has its answer whether or not this succeeds. A session is not found once its sandbox is deleted.
Task<> Sessions::record_end(Session session, std::optional<Error> failed_start) {
  const auto recorded = co_await records_.end(session, std::move(failed_start));
  if (!recorded && recorded.error().code != Code::kNotFound) {
    log::warning("record the end of session {}: {}", session.id.text(), recorded.error().message);
  }
}

}  // namespace airlock::session
