// The server's side of the launcher.
#pragma once

#include <memory>
#include <vector>

#include "base/packet.h"
#include "base/stream.h"
#include "launcher/protocol.h"
#include "launcher/service.h"

namespace airlock::launcher {

// A running jail. Unless it is kept, dropping this kills the VMM, and the launcher cleans up.
class JailHandle {
 public:
  explicit JailHandle(std::vector<Fd> ends) : ends_{std::move(ends)} {}

  Fd take_console() { return std::move(ends_[kConsole]); }

  // Ask for these two before the first tcp_socket(), and one at a time.
  Task<Result<Fd>> control();
  Task<Result<std::vector<Fd>>> insides();  // In the order of Inside.

  // One at a time too: the launcher drops the answers to a burst of them that it has no room for.
  Task<Result<Fd>> tcp_socket();

  // From now on the jail outlives this handle, the server and the launcher.
  Result<> keep();
  void kill();

  // Waits until the process and its cgroup are gone. Call once. Fails only if the launcher has ended.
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
  ~Launcher();  // Blocks, for a bounded time, until the launcher has removed every jail that is not kept.

  // `files` are in the order of VmFile.
  Task<Result<JailHandle>> start(StartRequest request, std::vector<Fd> files);

  // The jail that an earlier server kept for `life`, if it still runs. It stays kept.
  Task<Result<std::optional<JailHandle>>> adopt(SandboxRef life);

  // Kills the kept jails that nobody holds.
  Task<Result<>> end_unadopted();

  // Does nothing to a build that was installed for this server.
  Task<Result<>> remove_build(Build build);

  // The door of the gateway that was started with this life's jail, or that has replaced it. Through a
  // gateway that could not start comes one packet, with the reason. kNotFound if the jail has ended, and only
  // then.
  Task<Result<Fd>> find_gateway(SandboxRef life);

  // The same, of a new gateway. The old one has ended, whatever the outcome, unless that is kTimeout.
  Task<Result<Fd>> replace_gateway(SandboxRef life);

  // Ends if the launcher does, after which no sandbox can be reached.
  Task<> wait_until_lost();

 private:
  Task<Result<Packet>> exchange(Request request, std::vector<Fd> files);
  Task<Result<Fd>> ask_for_door(Request request);
  Task<Result<>> end_gateway(SandboxRef life);
  Task<Result<std::optional<JailHandle>>> call(Request request, std::vector<Fd> files = {});

  Connection connection_;
  Mutex ending_gateway_;
  uint64_t last_serial_ = 0;
};

}  // namespace airlock::launcher
