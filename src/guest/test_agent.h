// The real agent, without a boot, in a child process that listens on a Unix socket; and the real client.
#pragma once

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agent/client.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "guest/server.h"

namespace airlock::guest {

class TestAgent {
 public:
  // Without a cgroup, only files can be served.
  explicit TestAgent(const Path& cgroup = {}) {
    std::signal(SIGPIPE, SIG_IGN);
    rlimit files{};
    ::getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
    (home_ / "socket").native().copy(address_.sun_path, sizeof address_.sun_path - 1);
    Fd listener{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (::bind(listener.get(), address(), sizeof address_) < 0 || ::listen(listener.get(), SOMAXCONN) < 0) {
      throw std::runtime_error{"cannot listen"};
    }
    pid_ = ::fork();
    if (pid_ < 0) throw std::runtime_error{"cannot fork"};
    if (pid_ == 0) serve(std::move(listener), cgroup);
  }
  TestAgent(const TestAgent&) = delete;
  TestAgent& operator=(const TestAgent&) = delete;
  ~TestAgent() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  agent::Client connect() {
    Fd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (::connect(socket.get(), address(), sizeof address_) < 0) throw std::runtime_error{"cannot connect"};
    return {make_stream(loop_.executor(), std::move(socket)), clock_};
  }

  template <typename T>
  Result<T> run(Task<Result<T>> task) {
    return loop_.run(with_deadline(clock_, 60s, "the test", std::move(task)));
  }

 private:
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

  [[noreturn]] void serve(Fd listener, const Path& cgroup) const {
    std::signal(SIGPIPE, SIG_DFL);
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_SETMASK, &all, nullptr);
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    Supervisor supervisor{must(Poller::open()), cgroup};
    TrustStore trust{home_.path()};
    Server server{std::move(listener), supervisor, trust};
    server.start();
    supervisor.run();
    ::_exit(1);
  }

  TempDir home_;
  sockaddr_un address_{.sun_family = AF_UNIX};
  pid_t pid_;
  Loop loop_;
  SystemClock clock_;
};

}  // namespace airlock::guest
