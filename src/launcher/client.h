// The server's side of the launcher.
#pragma once

#include <memory>
#include <vector>

#include "base/stream.h"
#include "launcher/protocol.h"
#include "launcher/service.h"

namespace airlock::launcher {

// A running jail. Dropping it kills the VMM, and the launcher cleans up.
class JailHandle {
 public:
  explicit JailHandle(std::vector<Fd> ends) : ends_{std::move(ends)} {}

  Fd take_console() { return std::move(ends_[kConsole]); }

  // Ask once, and before the first agent_socket().
  Task<Result<Fd>> control();
  Task<Result<Fd>> agent_socket();

  void kill();

  // Waits until the process and its cgroup are gone. Call once.
  Task<Result<Ending>> ending();

 private:
  Result<> ask(JailRequest request);
  Task<Result<Fd>> answer();

  std::vector<Fd> ends_;
  bool asked_ahead_ = false;
};

class Launcher {
 public:
  explicit Launcher(Connection connection) : connection_{std::move(connection)} {}
  ~Launcher();  // Blocks, for a bounded time, until the launcher has removed every jail.

  // `files` are in the order of VmFile.
  Task<Result<JailHandle>> start(StartRequest request, std::vector<Fd> files);

  // Ends if the launcher does, after which no sandbox can be reached.
  Task<> wait_until_lost();

 private:
  Connection connection_;
};

}  // namespace airlock::launcher
