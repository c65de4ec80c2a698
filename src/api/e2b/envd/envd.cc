#include "api/e2b/envd/envd.h"

#include "api/e2b/wire.h"

namespace airlock::api::e2b {

Envd::Envd(const Executor&, session::Sessions&, Journal&, Clock&, Workers&) {}

Task<Result<>> Envd::handle(http::Exchange& exchange, std::optional<std::string_view>) {
  return exchange.reply(error_response(501, "commands and files are not served here; use /v1"));
}

void Envd::end_streams() {}
Task<> Envd::shut_down() { co_return; }

}  // namespace airlock::api::e2b
