// What the three kinds of server share: one machine's, a replica of a cluster's control plane, and a node.
#pragma once

#include <csignal>

#include "api/options.h"
#include "base/loop.h"
#include "cli/host/front.h"
#include "cli/host/host.h"
#include "control/control.h"

namespace airlock::cli {

inline constexpr size_t kWorkerThreads = 4;

// The log, the allocator and the limit on descriptors.
void prepare_process(const ServeOptions& options);

// Hands freed memory back to the system every few seconds, until it is cancelled.
Task<> give_memory_back();

// Another server is about to start, and will adopt the sandboxes.
inline constexpr int kRestartSignal = SIGUSR2;

// That one, and those that ask a server to stop.
Signals catch_stop_signals(const Executor& executor);

Result<std::vector<node::PoolSize>> pool_sizes(const ServeOptions& options);

// All but where its files are, and its key.
Result<control::Options> control_options(const ServeOptions& options, egress::Platform platform);

api::Options api_options(const ServeOptions& options, const Front& front);

// No VM can be started, reached or stopped without it. They all go on, so this is best treated as a crash.
Task<> exit_with_the_launcher(Host& host);

// Listens on --cluster-listen, or else on `usual`; and gives the address that other machines are to dial.
struct ClusterPort {
  static Result<ClusterPort> open(const ClusterOptions& options, std::string_view usual);

  Fd socket;
  std::string address;
};

// Each blocks until SIGINT or SIGTERM.
Result<> run_replica(const ServeOptions& options);
Result<> run_node(const ServeOptions& options);

}  // namespace airlock::cli
