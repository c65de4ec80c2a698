#pragma once

#include <functional>

#include "cli/host/host_commands.h"

namespace airlock::cli {

// A server that a command starts for itself, on a free loopback port, through sudo if need be. It ends
// once this object is gone (or its process dead) and no sandbox is left running, so others may share it.
class TransientServer {
 public:
  // For a client whose server is that of a data directory, where none is running. Blocks until find_server()
  // finds one that is ready. The error is one line that says how to start one by hand.
  static Result<std::optional<TransientServer>> start_if_needed(const std::optional<Path>& data_dir_flag);

  // Always, and with these options, for a caller that is root and has one thread.
  static Result<TransientServer> start(const HostOptions& options);

  TransientServer(TransientServer&&) = default;
  ~TransientServer();  // Waits a moment for the server to end.

 private:
  TransientServer(Fd lifeline, Fd output) : lifeline_{std::move(lifeline)}, output_{std::move(output)} {}

  Fd lifeline_;  // The server's standard input.
  Fd output_;    // Its standard output, which closes when it ends.
};

// Calls `work` in a copy of this process, which must have one thread, and gives its outcome.
Result<> run_forked(const std::function<Result<>()>& work);

}  // namespace airlock::cli
