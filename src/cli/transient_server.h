#pragma once

#include "base/files.h"

namespace airlock::cli {

// A server that `airlock run` starts for itself, on a free loopback port, through sudo if need be. It ends
// once this object is gone (or its process dead) and no sandbox is left running, so others may share it.
class TransientServer {
 public:
  // Blocks until find_server() finds a server that is ready. The error is one line that says how to start
  // one by hand.
  static Result<TransientServer> start(const Path& data_dir);

  TransientServer(TransientServer&&) = default;
  ~TransientServer();  // Waits a moment for the server to end.

 private:
  TransientServer(Fd lifeline, Fd output) : lifeline_{std::move(lifeline)}, output_{std::move(output)} {}

  Fd lifeline_;  // The server's standard input.
  Fd output_;    // Its standard output, which closes when it ends.
};

}  // namespace airlock::cli
