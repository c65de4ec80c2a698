// The server itself.
#include "api/native/call.h"
#include "api/native/handlers.h"

namespace airlock::api::native {

// The server listens only once a create would work.
Task<Result<>> get_health(Call& call) { return call.reply(Json::object({{"status", "ok"}})); }

Task<Result<>> get_openapi(Call& call) { return call.reply(call.services.openapi); }
Task<Result<>> get_frozen_openapi(Call& call) { return call.reply(call.services.frozen_openapi); }

Task<Result<>> get_info(Call& call) {
  CO_TRY(const NodeInfo node, co_await call.services.control.node_info());
  co_return co_await call.reply(Json::object({{"version", AIRLOCK_VERSION},
                                              {"isolation", name_of(node.isolation)},
                                              {"vmm_version", node.vmm_version}}));
}

}  // namespace airlock::api::native
