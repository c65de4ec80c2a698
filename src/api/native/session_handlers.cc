// Commands, terminals and watches, their event streams, and their processes.
#include "api/native/feed.h"
#include "api/native/handlers.h"
#include "api/native/listing.h"
#include "api/native/replies.h"
#include "api/native/requests.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalSessionJsonBytes = 512;

session::Sessions& sessions(Call& call) { return call.services.sessions; }
std::string process_id(const Call& call) { return std::string{call.match.parameter("process_id")}; }

Json attach_json(const SessionGrant& grant) {
  const std::string base = "/v1/sessions/" + grant.session.id.text();
  const std::optional<PortSpec>& target = grant.session.target;
  const bool has_events = grant.session.id.kind != SessionKind::kTerminal && !target;
  const bool is_proxy = target && target->protocol == PortProtocol::kHttp;
  Json transports = Json::array({"authorization_header", "sec_websocket_protocol"});
  if (!is_proxy) transports.push("first_frame");
  return Json::object({{"url", base + (is_proxy ? "/proxy" : "/attach")},
                       {"events_url", has_events ? base + "/events" : Json{}},
                       {"token", grant.token},
                       {"expires_at", format_time(grant.token_expires_at)},
                       {"token_transport", transports}});
}

Json command_json(const SessionGrant& grant) {
  const Session& session = grant.session;
  return Json::object({{"session_id", session.id.text()},
                       {"process_id", session.id.text()},
                       {"sandbox_id", session.sandbox.text()},
                       {"state", name_of(session.state)},
                       {"attach", attach_json(grant)},
                       {"created_at", format_time(session.created_at)},
                       {"updated_at", format_time(session.updated_at)},
                       {"expires_at", format_time(session.expires_at)}});
}

// SPACE counts the times that a session's route moved to another backend. Here it never moves.
Json session_json_with(const Session& session, const Json& attach) {
  return Json::object({{"id", session.id.text()},
                       {"sandbox_id", session.sandbox.text()},
                       {"kind", name_of(session.id.kind)},
                       {"state", name_of(session.state)},
                       {"reconnect_count", 0},
                       {"last_reconnect_reason", {}},
                       {"scopes", Json::array({fmt::format("{}:connect", name_of(session.id.kind))})},
                       {"target_port", session.target ? session.target->port : Json{}},
                       {"target_protocol", session.target ? name_of(session.target->protocol) : Json{}},
                       {"target_path", {}},
                       {"attach", attach},
                       {"created_at", format_time(session.created_at)},
                       {"updated_at", format_time(session.updated_at)},
                       {"expires_at", format_time(session.expires_at)}});
}

Json session_json(const Session& session) { return session_json_with(session, {}); }

Json granted_session_json(const SessionGrant& grant) {
  return session_json_with(grant.session, attach_json(grant));
}

Json process_json(const agent::ProcessInfo& process) {
  Json json = Json::object({{"process_id", process.spec.id},
                            {"pid", process.pid},
                            {"command", Json::array_of(process.spec.argv)},
                            {"cwd", unless_empty(process.spec.cwd)},
                            {"user", unless_empty(process.spec.user)},
                            {"tag", unless_empty(process.spec.tag)}});
  if (const auto& exit = process.exit) {
    json.add("state", "exited").add("exit_code", exit->code).add("exit_status", status_name(exit->status));
    json.add("ended_at", format_time(exit->ended_at));
    if (exit->signal != 0) json.add("signal", exit->signal);
  }
  return json;
}

Task<Result<>> send_frame(http::Exchange& exchange, Frame frame) {
  http::Event event{.name = std::string{frame.type}, .data = std::move(frame.json).text()};
  if (frame.id) event.id = std::to_string(*frame.id);
  return exchange.send_event(std::move(event));
}

// Attaches before it replies, so that a refusal has a status.
Task<Result<>> stream(Call& call, Session session, std::optional<Frame> lead) {
  call.forget_body();
  CO_TRY(Feed feed, co_await Feed::open(call, std::move(session), /*interactive=*/false));
  const Feed::Send send = std::bind_front(send_frame, std::ref(call.exchange));
  CO_TRY(co_await call.exchange.start_events(call.route.status, {}));
  if (lead) CO_TRY(co_await send(*std::move(lead)));
  CO_TRY(const std::string_view reason, co_await feed.run(send));
  co_return co_await send(closed_frame(reason));
}

Task<Result<SessionGrant>> create(Call& call, SessionKind kind, SessionSpec spec) {
  return sessions(call).create(call.tenant, call.sandbox, kind, std::move(spec), call.idempotency,
                               call.caller.key().id);
}

Task<Result<>> create_session(Call& call, SessionKind kind, Result<SessionSpec> spec) {
  if (!spec) co_return Failure{spec.error()};
  CO_TRY(const SessionGrant grant, co_await create(call, kind, *std::move(spec)));
  co_return co_await call.reply(granted_session_json(grant));
}

Task<Result<>> send_processes(Call& call) {
  CO_TRY(auto page, co_await sessions(call).agents().list_processes(call.tenant, call.sandbox, call.page()));
  CO_TRY(Json json, co_await render_listing(call, "data", std::move(page.items), process_json));
  json.add("next_cursor", page.next_cursor);
  co_return co_await call.reply(std::move(json));
}

}  // namespace

Task<Result<>> create_command(Call& call) {
  CO_TRY(CommandSpec spec, read_command_spec(call.body()));
  const bool streamed = call.wants_events();
  if (streamed && spec.pty) co_return invalid_field("pty", "needs a WebSocket, not an event stream");
  CO_TRY(const SessionGrant grant, co_await create(call, SessionKind::kProcess, std::move(spec)));
  if (!streamed) co_return co_await call.reply(command_json(grant));
  co_return co_await stream(call, grant.session, Frame{"command", {{"command", command_json(grant)}}});
}

Task<Result<>> create_process_session(Call& call) {
  return create_session(call, SessionKind::kProcess, read_command_spec(call.body()));
}

Task<Result<>> create_terminal_session(Call& call) {
  return create_session(call, SessionKind::kTerminal, read_terminal_spec(call.body()));
}

Task<Result<>> create_watch_session(Call& call) {
  return create_session(call, SessionKind::kFileWatch, read_watch_spec(call.body()));
}

Task<Result<>> create_port_session(Call& call) {
  const PortSpec spec{.port = static_cast<uint16_t>(*call.body()["port"].integer()),
                      .protocol = *parse_port_protocol(call.body()["protocol"].text())};
  return create_session(call, SessionKind::kPort, spec);
}

Task<Result<>> list_sessions(Call& call) {
  CO_TRY(const auto page, co_await sessions(call).list(call.tenant, call.sandbox, call.page()));
  co_return co_await reply_with_page(call, page, kTypicalSessionJsonBytes, session_json);
}

Task<Result<>> get_session(Call& call) {
  CO_TRY(const SessionId id, call.session_id());
  CO_TRY(const Session session, co_await sessions(call).get(call.tenant, call.sandbox, id));
  co_return co_await call.reply(session_json(session));
}

Task<Result<>> revoke_session(Call& call) {
  CO_TRY(const SessionId id, call.session_id());
  CO_TRY(const Session session, co_await sessions(call).revoke(call.tenant, call.sandbox, id));
  co_return co_await call.reply(session_json(session));
}

Task<Result<>> create_attach_token(Call& call) {
  CO_TRY(const SessionId id, call.session_id());
  CO_TRY(const SessionGrant grant,
         co_await sessions(call).renew(call.tenant, call.sandbox, id, call.caller.key().id));
  co_return co_await call.reply(granted_session_json(grant));
}

Task<Result<>> stream_events(Call& call) { return stream(call, *call.session, std::nullopt); }

Task<Result<>> list_processes(Call& call) { return within_listing_budget(call, send_processes(call)); }

Task<Result<>> get_process(Call& call) {
  CO_TRY(const auto process,
         co_await sessions(call).agents().get_process(call.tenant, call.sandbox, process_id(call)));
  co_return co_await call.reply(process_json(process));
}

Task<Result<>> signal_process(Call& call) {
  const int64_t number = *call.body()["signal"].integer();
  CO_TRY(co_await sessions(call).agents().signal(call.tenant, call.sandbox, process_id(call), number));
  co_return co_await call.reply(ok_json());
}

Task<Result<>> kill_process(Call& call) {
  CO_TRY(co_await sessions(call).agents().kill(call.tenant, call.sandbox, process_id(call)));
  co_return co_await call.reply(ok_json());
}

}  // namespace airlock::api::native
