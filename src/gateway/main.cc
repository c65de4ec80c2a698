// airlock-gateway: all that stands between one sandbox and the network. The launcher starts it, with the
// descriptors of model/egress/descriptors.h.
#include <malloc.h>
#include <openssl/ssl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "base/loop.h"
#include "gateway/datagrams.h"
#include "gateway/door.h"
#include "gateway/sockets.h"
#include "model/egress/descriptors.h"

// A gateway has nowhere to write. What people need to know is in its decisions.
void airlock::log::write(Level, std::string_view) {}

int main() {
  using namespace airlock;  // NOLINT(google-build-using-namespace): this is its main.
  ::prctl(PR_SET_NAME, "airlock-gateway");
  ::prctl(PR_SET_DUMPABLE, 0);
  std::signal(SIGPIPE, SIG_IGN);
  // Streams::give_memory_back does this, and not in the middle of a transfer.
  ::mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
  ::mallopt(M_MMAP_THRESHOLD, 256 * kKiB);
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);

  Loop loop;
  SystemClock clock;
  const Fd routes{egress::kRoutesFd};
  gateway::Context context{
      .executor = loop.executor(),
      .clock = clock,
      .gatekeeper = gateway::Gatekeeper{std::bind_front(gateway::is_hosts_own, std::cref(routes))}};
  gateway::Streams streams{context, Fd{egress::kStreamsFd}};
  gateway::Datagrams datagrams{context, Fd{egress::kDatagramsFd}, Fd{egress::kRepliesFd}};
  gateway::Door door{context, streams, Fd{egress::kDoorInsideFd}};

  // Only a failure ends any of them. The node then starts another gateway, and until then there is no
  // network.
  std::ignore = loop.run(first_of(door.run(), first_of(streams.run(), datagrams.run())));
  ::_exit(1);
}
