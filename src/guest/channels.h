// The pipes or the terminal between the agent and a process.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/fd.h"
#include "guest/accounts.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

// Shared, so that one thread may go on waiting on a descriptor that another is finished with.
using SharedFd = std::shared_ptr<const Fd>;

struct Channels {
  struct Output {
    wire::Output::Source source;
    SharedFd fd;
  };

  // They belong to `account`, which can therefore open /dev/stdout and its kin.
  static Result<Channels> open(const wire::Command& command, const Account& account);

  // The agent's ends, which do not block.
  SharedFd input;
  std::vector<Output> outputs;

  // The process's standard input, output and error.
  std::array<SharedFd, 3> standard;
};

Result<> set_terminal_size(const Fd& terminal, const wire::TerminalSize& size);

}  // namespace airlock::guest
