// Turns a command into a running program.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "guest/accounts.h"
#include "guest/channels.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

struct Launch {
  // Checks the command, and looks up all that it leaves to the guest.
  static Result<Launch> prepare(wire::Command command);

  // Starts the program in a session of its own, born into `cgroup`, and returns once it runs or cannot. The
  // kernel sets `pid` before the child's first instruction, so whoever reaps it can tell whose it was; a
  // child that could not run the program needs reaping too.
  Result<> spawn(const std::array<SharedFd, 3>& standard, const Fd& cgroup, std::atomic<pid_t>& pid) const;

  wire::Command command;  // With the user and the directory filled in.
  Account account;
  Environment environment;
};

}  // namespace airlock::guest
