// Answers the guest's DNS, whichever server it was meant for. No byte of a query is passed on: the gateway
// asks its own questions.
#pragma once

#include "gateway/channel.h"
#include "gateway/context.h"

namespace airlock::gateway {

// `server` is where the guest sent it. Empty for what is no query. A reply longer than `most_bytes` sends the
// client to TCP.
Task<std::string> answer_query(Context& context, egress::Address server, std::string query,
                               size_t most_bytes);

Task<Result<>> serve_dns_stream(Context& context, egress::Address server, Channel& guest);

// What a lookup of `name` gives the guest. It is noted in the address book, and not logged.
Task<Result<std::vector<Ipv4>>> addresses_for_guest(Context& context, egress::Hostname name,
                                                    Errand errand = {});

}  // namespace airlock::gateway
