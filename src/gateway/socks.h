// A client of SOCKS5 (RFC 1928), with a username and a password (RFC 1929).
#pragma once

#include "gateway/channel.h"
#include "model/egress/policy.h"

namespace airlock::gateway {

// The size of the reply to a CONNECT at the front of `bytes`, or nothing if more must come. Fails if it is a
// refusal, or no such reply.
Result<std::optional<size_t>> read_socks_reply(std::string_view bytes);

// Afterwards `channel` leads to `to`. The proxy is never given a name, which it could resolve to an address
// that nobody has judged.
Task<Result<>> open_socks_tunnel(Channel& channel, const egress::Socks& socks, egress::Endpoint to);

}  // namespace airlock::gateway
