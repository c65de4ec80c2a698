// Network policies, the ceiling, the egress log and secrets.
#include "api/native/call.h"
#include "api/native/egress_json.h"
#include "api/native/errors.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"
#include "api/native/requests.h"
#include "base/crypto.h"
#include "control/sealing.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalJsonBytes = 256;  // Of a line, or of a secret.

control::Networks& networks(Call& call) { return call.services.control.networks(); }
control::Secrets& secrets(Call& call) { return call.services.control.secrets(); }
std::string secret_name(const Call& call) { return std::string{call.match.parameter("name")}; }

http::Response policy_response(const egress::Document& policy) {
  http::Response response = json_response(200, {});
  response.body = egress::to_public_json(policy);
  response.headers.add("ETag", fmt::format("\"{}\"", sha256(response.body)));
  return response;
}

Task<Result<>> reply_with_policy(Call& call, Task<Result<egress::Document>> fetching) {
  CO_TRY(egress::Document policy, co_await std::move(fetching));
  if (call.caller.key().role < Role::kMember) control::blank_what_may_be_secret(policy);
  co_return co_await call.exchange.reply(policy_response(policy));
}

// Ends well once the sandbox is gone. Any other end is an `error` event.
Task<Result<>> follow_log(Call& call, uint64_t after, std::vector<LoggedDecision> lines) {
  CO_TRY(co_await call.exchange.start_events(call.route.status, {}));
  for (;;) {
    for (const LoggedDecision& line : lines) {
      after = line.seq;
      CO_TRY(co_await call.exchange.send_event(
          {.name = "decision", .data = decision_json(line).text(), .id = std::to_string(line.seq)}));
    }
    auto more = co_await first_of(call.services.fail_at_stop<std::vector<LoggedDecision>>(),
                                  networks(call).follow_log(call.tenant, call.sandbox, after));
    if (!more && more.error().code == Code::kNotFound) co_return Result<>{};
    if (!more) co_return co_await call.exchange.send_event(error_event(more.error()));
    lines = *std::move(more);
  }
}

}  // namespace

Task<Result<>> get_network_policy(Call& call) {
  return reply_with_policy(call, networks(call).get_policy(call.tenant, call.sandbox));
}

Task<Result<>> suggest_network_policy(Call& call) {
  return reply_with_policy(call, networks(call).suggest_policy(call.tenant, call.sandbox));
}

Task<Result<>> read_egress_log(Call& call) {
  const uint64_t after = call.log_position();
  CO_TRY(auto page, co_await networks(call).read_log(call.tenant, call.sandbox, after, call.page().limit));
  if (call.wants_events()) co_return co_await follow_log(call, after, std::move(page.items));
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, decision_json);
}

Task<Result<>> get_network_ceiling(Call& call) {
  return reply_with_policy(call, networks(call).get_ceiling(call.tenant));
}

Task<Result<>> put_network_ceiling(Call& call) {
  CO_TRY(const egress::Document ceiling, co_await call.read_body(read_ceiling));
  call.forget_body();
  CO_TRY(co_await networks(call).set_ceiling(call.tenant, ceiling));
  co_return co_await call.exchange.reply(policy_response(ceiling));
}

Task<Result<>> delete_network_ceiling(Call& call) {
  CO_TRY(co_await networks(call).set_ceiling(call.tenant, std::nullopt));
  co_return co_await call.exchange.reply({.status = call.route.status});
}

Task<Result<>> list_secrets(Call& call) {
  CO_TRY(const auto page, co_await secrets(call).list(call.tenant, call.page()));
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, secret_json);
}

Task<Result<>> get_secret(Call& call) {
  CO_TRY(const SecretRecord secret, co_await secrets(call).get(call.tenant, secret_name(call)));
  co_return co_await call.reply(secret_json(secret));
}

Task<Result<>> put_secret(Call& call) {
  CO_TRY(const SecretRecord secret,
         co_await secrets(call).put(call.tenant, secret_name(call), call.body()["value"].text()));
  co_return co_await call.exchange.reply(json_response(secret.version == 1 ? 201 : 200, secret_json(secret)));
}

Task<Result<>> delete_secret(Call& call) {
  CO_TRY(co_await secrets(call).remove(call.tenant, secret_name(call)));
  co_return co_await call.exchange.reply({.status = call.route.status});
}

}  // namespace airlock::api::native
