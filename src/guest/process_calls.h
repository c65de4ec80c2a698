// The calls about processes that have more to do than to ask the supervisor.
#pragma once

#include "guest/peer.h"
#include "guest/supervisor.h"

namespace airlock::guest {

Answer start_process(Supervisor& supervisor, Peer& peer, const wire::StartProcess& request);
Answer attach_process(Supervisor& supervisor, Peer& peer, const wire::AttachProcess& request);
Answer get_process(Supervisor& supervisor, const wire::Selector& selector);
Answer list_processes(Supervisor& supervisor, Peer& peer);
Answer write_input(Supervisor& supervisor, Peer& peer, const wire::WriteInput& request);

}  // namespace airlock::guest
