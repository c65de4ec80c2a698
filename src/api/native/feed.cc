#include "api/native/feed.h"

namespace airlock::api::native {

Task<Result<Feed>> Feed::open(Call& call, Session session, bool interactive) {
  Services& services = call.services;
  if (services.node_id.empty()) {
    CO_TRY(const NodeInfo node, co_await services.control.node_info());
    services.node_id = node.id;
  }
  const session::AttachOptions options{.resume_from = call.last_event_id(), .interactive = interactive};
  CO_TRY(auto attachment, co_await services.sessions.attach(session, options));
  Frame attached{"attached",
                 {{"session_id", session.id.text()},
                  {"route_generation", attachment->generation()},
                  {"current_node_id", services.node_id}}};
  co_return Feed{services, std::move(attachment),
                 Narrator{session.id, options.resume_from.has_value(), services.node_id},
                 std::move(attached)};
}

Task<Result<session::Event>> Feed::next() {
  if (services_.stopping) return services_.fail_at_stop<session::Event>();
  return first_of(attachment_->next(), services_.fail_at_stop<session::Event>());
}

Task<Result<std::string_view>> Feed::run(Send send) {
  CO_TRY(co_await send(attached_));
  while (!narrator_.ending()) {
    auto frame = narrator_.tell(co_await next());
    if (frame) CO_TRY(co_await send(*std::move(frame)));
  }
  co_return *narrator_.ending();
}

}  // namespace airlock::api::native
