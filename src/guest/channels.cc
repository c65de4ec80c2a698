#include "guest/channels.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

namespace airlock::guest {
namespace {

constexpr auto kSameGroup = static_cast<gid_t>(-1);

SharedFd share(Fd fd) { return std::make_shared<const Fd>(std::move(fd)); }

struct Ends {
  SharedFd agent;
  SharedFd process;
};

Result<Ends> open_pipe(const Account& account, bool agent_reads) {
  TRY(Pipe pipe, make_pipe());
  Fd& agent = agent_reads ? pipe.read : pipe.write;
  Fd& process = agent_reads ? pipe.write : pipe.read;
  if (::fcntl(agent.get(), F_SETFL, O_NONBLOCK) < 0 || ::fchown(agent.get(), account.uid, kSameGroup) < 0) {
    return errno_error("set up a pipe");
  }
  return Ends{.agent = share(std::move(agent)), .process = share(std::move(process))};
}

Result<Ends> open_terminal(const Account& account, const wire::TerminalSize& size) {
  TRY(Fd master, open_file("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK));
  TRY(set_terminal_size(master, size));
  if (::unlockpt(master.get()) < 0) return errno_error("unlock a terminal");
  Fd slave{::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)};
  termios modes{};
  if (!slave || ::fchown(slave.get(), account.uid, kSameGroup) < 0 || ::tcgetattr(slave.get(), &modes) < 0) {
    return errno_error("open a terminal");
  }
  modes.c_iflag |= IUTF8;  // So that backspace takes a whole character.
  if (::tcsetattr(slave.get(), TCSANOW, &modes) < 0) return errno_error("set up a terminal");
  return Ends{.agent = share(std::move(master)), .process = share(std::move(slave))};
}

}  // namespace

Result<Channels> Channels::open(const wire::Command& command, const Account& account) {
  if (command.has_terminal()) {
    TRY(const Ends terminal, open_terminal(account, command.terminal()));
    return Channels{.input = terminal.agent,
                    .outputs = {{wire::Output::TERMINAL, terminal.agent}},
                    .standard = {terminal.process, terminal.process, terminal.process}};
  }
  Ends in;
  if (command.open_input()) {
    TRY(in, open_pipe(account, false));
  } else {
    TRY(Fd null, open_file("/dev/null", O_RDONLY));
    in.process = share(std::move(null));
  }
  TRY(const Ends out, open_pipe(account, true));
  TRY(const Ends err, open_pipe(account, true));
  return Channels{.input = in.agent,
                  .outputs = {{wire::Output::STDOUT, out.agent}, {wire::Output::STDERR, err.agent}},
                  .standard = {in.process, out.process, err.process}};
}

Result<> set_terminal_size(const Fd& terminal, const wire::TerminalSize& size) {
  const auto fits = [](uint32_t count) { return count >= 1 && count <= UINT16_MAX; };
  if (!fits(size.columns()) || !fits(size.rows())) {
    return fail(Code::kInvalid, "a terminal has 1 to {} columns and rows", UINT16_MAX);
  }
  const winsize window{.ws_row = static_cast<uint16_t>(size.rows()),
                       .ws_col = static_cast<uint16_t>(size.columns())};
  if (::ioctl(terminal.get(), TIOCSWINSZ, &window) < 0) return errno_error("set the terminal's size");
  return {};
}

}  // namespace airlock::guest
