// The operator's HTTP proxy.
#pragma once

#include "gateway/channel.h"
#include "model/egress/decide.h"

namespace airlock::gateway {

// HOST:PORT of whom `query` would dial.
std::string authority_of(const egress::Query& query);

// Whether there is one, and `query` is not among what bypasses it.
bool needs_proxy(const egress::Platform& platform, const egress::Query& query);

Task<Result<Fd>> connect_to_proxy(const egress::Proxy& proxy);

// Afterwards `channel` leads to `authority`.
Task<Result<>> open_tunnel(Channel& channel, const egress::Proxy& proxy, std::string authority);

}  // namespace airlock::gateway
