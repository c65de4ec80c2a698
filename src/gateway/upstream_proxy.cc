#include "gateway/upstream_proxy.h"

#include <algorithm>

#include "gateway/http1_message.h"
#include "gateway/sockets.h"

namespace airlock::gateway {

std::string authority_of(const egress::Query& query) {
  if (query.route == egress::Route::kByName) return fmt::format("{}:{}", query.name->text(), query.port);
  return egress::Endpoint{.address = *query.address, .port = query.port}.text();
}

bool needs_proxy(const egress::Platform& platform, const egress::Query& query) {
  return platform.proxy && std::ranges::none_of(platform.proxy->bypass, [&](const egress::Target& target) {
           const auto* const range = std::get_if<egress::Range>(&target);
           if (query.route == egress::Route::kByName) return egress::matches(target, *query.name);
           return range != nullptr && range->contains(*query.address);
         });
}

Task<Result<Fd>> connect_to_proxy(const egress::Proxy& proxy) {
  Result<Fd> socket = fail(Code::kUnavailable, "it has no address");
  for (size_t i = 0; !socket && i < proxy.endpoints.size(); ++i)
    socket = co_await connect_tcp(proxy.endpoints[i]);
  co_return socket;
}

Task<Result<>> open_tunnel(Channel& channel, const egress::Proxy& proxy, std::string authority) {
  http::Headers headers{{.name = "Host", .value = authority}};
  if (!proxy.authorization.empty()) headers.add("Proxy-Authorization", proxy.authorization);
  channel.queue(format_head(fmt::format("CONNECT {} HTTP/1.1", authority), headers));
  CO_TRY(co_await channel.flush());
  http::Parser reply{http::Parser::Kind::kReplyToHead, kLongestHead};
  CO_TRY(const bool has_head, co_await read_head(channel, reply));
  if (!has_head) co_return fail(Code::kUnavailable, "it hung up");
  const int status = reply.head().status;
  if (status / 100 != 2)
    co_return fail(Code::kUnavailable, "it answered {} {}", status, http::reason_phrase(status));
  co_return Result<>{};
}

}  // namespace airlock::gateway
