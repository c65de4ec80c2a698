#include "session/sessions.h"

#include "base/log.h"
#include "session/attachments.h"
#include "session/shield.h"
#include "session/tether.h"

namespace airlock::session {
namespace {

constexpr int kMostAttachAttempts = 3;

// Applies the defaults of `kind`, and checks the result.
Result<> complete(SessionKind kind, SessionSpec& spec) {
  auto* command = std::get_if<CommandSpec>(&spec);
  if (std::holds_alternative<WatchSpec>(spec) != (kind == SessionKind::kFileWatch) ||
      std::holds_alternative<PortSpec>(spec) != (kind == SessionKind::kPort)) {
    return fail(Code::kInternal, "the wrong kind of spec for a {} session", name_of(kind));
  }
  if (command == nullptr) return std::visit([](const auto& other) { return validate(other); }, spec);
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

bool may_pass(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kTimeout || error.code == Code::kExhausted;
}

// The reader has its answer whether or not this succeeds. A session is not found once its sandbox is deleted.
Task<> record(SessionId id, Task<Result<>> change) {
  const auto recorded = co_await std::move(change);
  if (!recorded && recorded.error().code != Code::kNotFound) {
    log::warning("record the state of session {}: {}", id.text(), recorded.error().message);
  }
}

}  // namespace

Sessions::Sessions(const Executor& executor, control::Control& control, Clock& clock, ConnectionLimits limits,
                   PortLimits port_limits)
    : sandboxes_{control.sandboxes()},
      records_{control.session_records()},
      clock_{clock},
      access_{sandboxes_, control.keys()},
      meter_{executor, sandboxes_, clock},
      agents_{sandboxes_, clock, limits},
      ports_{clock, port_limits},
      background_{executor},
      replays_{background_, clock} {}

Task<> Sessions::shut_down() {
  co_await meter_.shut_down();
  co_await background_.cancel_and_join();
}

Task<Result<SessionGrant>> Sessions::create(TenantId tenant, SandboxId sandbox, SessionKind kind,
                                            SessionSpec spec, std::optional<Idempotency> idempotency,
                                            KeyId bearer) {
  CO_TRY(complete(kind, spec));
  if (idempotency) CO_TRY(validate(*idempotency));
  const auto supervisor = sandboxes_.find(tenant, sandbox);
  const Result<> reachable =
      supervisor ? (*supervisor)->check_reachable(use_of(kind)) : Failure{supervisor.error()};
  const auto deferred = reachable ? (*supervisor)->defer_timers() : nullptr;
  auto grant = co_await records_.create(tenant, sandbox, kind, spec, idempotency, reachable, bearer);
  if (!grant && control::is_too_many_open(grant.error())) {
    CO_TRY(co_await erase_idle(tenant, sandbox));
    grant = co_await records_.create(tenant, sandbox, kind, std::move(spec), std::move(idempotency),
                                     reachable, bearer);
  }
  if (grant && reachable) co_await (*supervisor)->expect(use_of(kind));
  co_return grant;
}

// Only the guest knows which of the processes that nobody watched have finished.
Task<Result<>> Sessions::erase_idle(TenantId tenant, SandboxId sandbox) {
  CO_TRY(auto client, co_await agents_.connect(tenant, sandbox));
  CO_TRY(const auto running, co_await client.list_processes());
  std::set<SessionId> busy;
  for (const agent::ProcessInfo& process : running) {
    if (const auto id = SessionId::parse(process.spec.id)) busy.insert(*id);
  }
  for (const auto& [id, tether] : tethers_) busy.insert(id);
  co_return co_await records_.erase_idle(std::move(tenant), sandbox, std::move(busy));
}

Task<Result<SessionGrant>> Sessions::renew(TenantId tenant, SandboxId sandbox, SessionId id, KeyId bearer) {
  return records_.renew(std::move(tenant), sandbox, id, bearer);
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

Task<Sessions::Attached> Sessions::attach(Session session, AttachOptions options) {
  if (session.id.kind == SessionKind::kTerminal && !options.interactive) {
    co_return fail(Code::kInvalid, "a terminal session needs a WebSocket");
  }
  if (session.target) {
    if (!options.interactive) co_return fail(Code::kInvalid, "a port session has no events");
    CO_TRY(Pass pass, co_await pass_for(std::move(session), PortProtocol::kTcp));
    CO_TRY(Visit visit, co_await ports_.visit(std::move(pass)));
    co_return attach_to_port(std::move(visit));
  }
  CO_TRY(const auto tether, tether_for(session));
  // A second start never makes a second process, so an attach that a suspend has cut off can be made again.
  for (int attempt = 1;; ++attempt) {
    CO_TRY(auto client, co_await agents_.connect(session.tenant, session.sandbox, tether->use()));
    const Epoch since = tether->epoch();
    auto turn = co_await tether->take_turn();
    auto attached =
        co_await shield(background_, open(tether, std::move(client), since, options, std::move(turn)));
    if (attached || attempt == kMostAttachAttempts || !tether->is_interruption(attached.error(), since))
      co_return attached;
  }
}

Task<Result<Pass>> Sessions::pass_for(Session session, PortProtocol protocol) {
  if (!session.target || session.target->protocol != protocol) {
    co_return fail(Code::kInvalid, "this route takes only a port session for {}", name_of(protocol));
  }
  CO_TRY(auto tether, tether_for(session));
  CO_TRY(co_await records_.open(session, /*interactive=*/true));
  co_return Pass{.sandbox = tether->sandbox().shared_from_this(),
                 .port = session.target->port,
                 .needs = Visibility::kClosed,
                 .tether = std::move(tether)};
}

Result<std::shared_ptr<Tether>> Sessions::tether_for(const Session& session) {
  TRY(auto sandbox, sandboxes_.find(session.tenant, session.sandbox));
  if (const auto found = tethers_.find(session.id); found != tethers_.end()) return found->second.lock();
  std::shared_ptr<Tether> tether{new Tether{session, std::move(sandbox), clock_}, [this](Tether* unused) {
                                   tethers_.erase(unused->session().id);
                                   delete unused;
                                 }};
  tethers_.emplace(session.id, tether);
  return tether;
}

Task<Sessions::Attached> Sessions::open(std::shared_ptr<Tether> tether, agent::Client client, Epoch since,
                                        AttachOptions options, Mutex::Lock turn) {
  CO_TRY(auto opening, co_await records_.open(tether->session(), options.interactive));
  CO_TRY(tether->check());
  if (opening.failed_start) co_return attach_to_failed_start(tether, *std::move(opening.failed_start));
  if (opening.to_start && std::holds_alternative<CommandSpec>(*opening.to_start)) {
    co_return co_await start(tether, std::move(client), since, std::move(opening), options);
  }

  turn.reset();
  if (!opening.to_start) {
    const uint64_t position = options.resume_from.value_or(0);
    CO_TRY(auto stream, co_await tether->guard(since, join_process(client, tether->session().id, position)));
    co_return follow(tether, since, std::move(stream));
  }
  const auto& spec = std::get<WatchSpec>(*opening.to_start);
  CO_TRY(auto watch, co_await tether->guard(since, start_watch(client, spec)));
  co_return attach_to_watch(tether, agents_, since, spec, std::move(watch), options.resume_from.has_value());
}

// The store keeps its jobs in order, so whoever asks next sees what is recorded here in the background.
Task<Sessions::Attached> Sessions::start(std::shared_ptr<Tether> tether, agent::Client client, Epoch since,
                                         control::Opening opening, AttachOptions options) {
  const Session& session = tether->session();
  auto spec = process_spec(*tether, std::get<CommandSpec>(*std::move(opening.to_start)), options.interactive);
  const uint64_t position = opening.tried_before ? options.resume_from.value_or(0) : 0;
  const auto attempt = opening.tried_before ? agent::Attempt::kRetry : agent::Attempt::kFirst;
  auto stream = co_await client.start(std::move(spec), position, attempt);
  const bool forgotten = !stream && opening.tried_before && stream.error().code == Code::kNotFound;
  if (stream || forgotten) background_.spawn(record(session.id, records_.started(session)));
  if (stream) co_return follow(tether, since, *std::move(stream));
  CO_TRY(tether->check());

  const Error& error = stream.error();
  if (forgotten || may_pass(error)) co_return Failure{error};
  co_await record(session.id, records_.end(session, error));
  co_return attach_to_failed_start(tether, error);
}

std::unique_ptr<Attachment> Sessions::follow(std::shared_ptr<Tether> tether, Epoch since,
                                             agent::ProcessStream stream) {
  auto on_exit = [this, session = tether->session()] {
    background_.spawn(record(session.id, records_.end(session, std::nullopt)));
  };
  return attach_to_process(std::move(tether), agents_, since, std::move(stream), std::move(on_exit));
}

}  // namespace airlock::session
