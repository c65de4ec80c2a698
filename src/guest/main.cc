// airlock-guest: PID 1 of every sandbox, and the host's way in.
#include <malloc.h>
#include <pthread.h>
#include <sys/reboot.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>

#include "base/text.h"
#include "guest/boot.h"
#include "guest/cgroup.h"
#include "guest/defaults.h"
#include "guest/foreign_image.h"
#include "guest/network.h"
#include "guest/server.h"
#include "guest/supervisor.h"
#include "guest/trust_store.h"

namespace airlock::guest {
namespace {

// The VMM takes a reboot as the end, and the host shows the console's last lines.
[[noreturn]] void die(std::string_view reason) {
  std::fprintf(stderr, "airlock-guest: %s\n", printable(reason).c_str());
  ::tcdrain(STDERR_FILENO);
  ::sync();
  ::reboot(RB_AUTOBOOT);
  ::_exit(1);
}

template <typename T>
T or_die(Result<T> result) {
  if (!result) die(result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Every page that the agent touches is one more in a snapshot, and every fault is slow under emulation.
void keep_memory_small_and_steady() {
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 4 * kMiB);
  pthread_attr_t defaults;
  ::pthread_attr_init(&defaults);
  ::pthread_attr_setstacksize(&defaults, 256 * kKiB);
  ::pthread_setattr_default_np(&defaults);
}

// Blocked rather than ignored: a child then needs only an empty mask to start with the defaults.
void block_signals() {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
}

[[noreturn]] void run() {
  keep_memory_small_and_steady();
  block_signals();
  or_die(boot());
  TrustStore trust{"/", load_defaults().env};
  Fd listener = or_die(set_up_network());
  Supervisor supervisor{or_die(Poller::open()), or_die(make_workload_cgroup())};
  Server server{std::move(listener), supervisor, trust};
  server.start();
  die(supervisor.run().message);
}

}  // namespace
}  // namespace airlock::guest

int main(int count, char** arguments) {
  if (count > 0 && arguments[0] == airlock::guest::kModuleLoader) {
    airlock::guest::run_modprobe(arguments);
    return 1;
  }
  if (::getpid() != 1) {
    std::fputs("airlock-guest runs only as the first process of a sandbox\n", stderr);
    return 2;
  }
  try {
    airlock::guest::run();
  } catch (const std::exception& fault) {
    airlock::guest::die(fault.what());
  }
}
