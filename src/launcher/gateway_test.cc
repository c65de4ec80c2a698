#include "launcher/gateway.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/packet.h"
#include "base/test_support.h"
#include "launcher/filter.h"
#include "launcher/gateway_filter.h"
#include "launcher/interception.h"
#include "launcher/mounts.h"
#include "launcher/network.h"

namespace airlock::launcher {
namespace {

using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

bool happens(const Fd& fd, short event) {
  pollfd watched{.fd = fd.get(), .events = event};
  return ::poll(&watched, 1, 30'000) == 1;
}

// Exits with the error of `call`, or with 0.
void under_the_filter(long (*call)()) {
  const std::string filter = must(compile_gateway_filter());
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  must(load_filter(filter));
  ::syscall(SYS_exit_group, call() < 0 ? errno : 0);
}

long map_with(int protection) {
  return ::syscall(SYS_mmap, 0, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

TEST(GatewayFilter, AllowsTcpUdpAndPlainMemoryButNothingLikeThem) {
  const std::vector<std::pair<long (*)(), int>> calls{
      {[] -> long { return ::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }, 0},
      {[] -> long { return ::socket(AF_INET, SOCK_DGRAM, IPPROTO_UDP); }, 0},
      {[] -> long { return map_with(PROT_READ | PROT_WRITE); }, 0},
      {[] -> long { return map_with(PROT_READ | PROT_EXEC); }, ENOSYS},
      {[] -> long { return ::socket(AF_UNIX, SOCK_STREAM, 0); }, ENOSYS},
      {[] -> long { return ::socket(AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE); }, ENOSYS},
      {[] -> long { return ::socket(AF_INET, SOCK_RAW, IPPROTO_UDP); }, ENOSYS},
      {[] -> long { return ::socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP); }, ENOSYS},
      {[] -> long { return ::syscall(SYS_bind, -1, 0, 0); }, ENOSYS},
      {[] -> long { return ::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); }, ENOSYS},
      {[] -> long { return ::prctl(PR_SET_DUMPABLE, 1); }, ENOSYS},
      {[] -> long { return ::open("/dev/null", O_RDONLY); }, ENOENT},
  };
  for (size_t i = 0; i < calls.size(); ++i) {
    EXPECT_EXIT(under_the_filter(calls[i].first), ExitedWithCode(calls[i].second), "") << i;
  }
}

template <int kLevel, int kName>
long set_option() {
  const linger value{.l_onoff = 1, .l_linger = 1};  // The other options read only its first number.
  return ::setsockopt(::socket(AF_INET, SOCK_STREAM, 0), kLevel, kName, &value, sizeof value);
}

TEST(GatewayFilter, AllowsTheSocketOptionsThatAGatewaySetsAndNoLingering) {
  for (const auto call : {set_option<IPPROTO_TCP, TCP_NODELAY>, set_option<IPPROTO_TCP, TCP_KEEPIDLE>,
                          set_option<SOL_SOCKET, SO_KEEPALIVE>}) {
    EXPECT_EXIT(under_the_filter(call), ExitedWithCode(0), "");
  }
  // The last has the level of one that is allowed, and the name of another.
  for (const auto call : {set_option<SOL_SOCKET, SO_LINGER>, set_option<SOL_SOCKET, TCP_NODELAY>}) {
    EXPECT_EXIT(under_the_filter(call), ExitedWithCode(ENOSYS), "");
  }
}

TEST(GatewayFilter, AllowsAConnectionToBeReset) {
  const auto disconnect = [] -> long {
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    return ::connect(::socket(AF_INET, SOCK_STREAM, 0), &nowhere, sizeof nowhere);
  };
  EXPECT_EXIT(under_the_filter(disconnect), ExitedWithCode(0), "");
}

// A namespace like a jail's, which leads nowhere.
struct Interception : ::testing::Test {
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "namespaces need root";
    network = must(Network::create());
  }

  GatewaySockets intercept() const {
    must(inside(network.space, divert_to_gateway));
    return must(inside(network.space, GatewaySockets::open));
  }

  // The error with which a connection to a documentation address ends, or 0.
  int dial() {
    client = must(
        inside(network.space, [] { return Result<Fd>{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)}; }));
    int error =
        ::connect(client.get(), reinterpret_cast<const sockaddr*>(&origin), sizeof origin) < 0 ? errno : 0;
    socklen_t size = sizeof error;
    if (error == EINPROGRESS && happens(client, POLLOUT))
      ::getsockopt(client.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }

  Network network;
  Fd client;
  const sockaddr_in origin{.sin_family = AF_INET, .sin_port = htons(443), .sin_addr = {htonl(0xC000'0207)}};
};

TEST_F(Interception, AConnectionReachesOnlyAGatewayThatListensAndShowsWhereItWasGoing) {
  for (int gateway = 0; gateway < 2; ++gateway) {
    const GatewaySockets sockets = intercept();
    EXPECT_EQ(dial(), ECONNREFUSED);
    ASSERT_EQ(::listen(sockets.streams.get(), 1), 0);
    ASSERT_EQ(dial(), 0);
    ASSERT_TRUE(happens(sockets.streams, POLLIN));
    const Fd accepted{::accept(sockets.streams.get(), nullptr, nullptr)};
    sockaddr_in dialled{};
    socklen_t size = sizeof dialled;
    ::getsockname(accepted.get(), reinterpret_cast<sockaddr*>(&dialled), &size);
    EXPECT_EQ(encode(dialled), encode(origin));
  }
  EXPECT_EQ(dial(), ECONNREFUSED);
}

TEST_F(Interception, AGatewaysSocketsCanSendToTheWorkloadsButNotToTheAgent) {
  const GatewaySockets sockets = intercept();
  const auto send_to = [&](uint32_t address) {
    const sockaddr_in to{.sin_family = AF_INET, .sin_port = htons(9), .sin_addr = {htonl(address)}};
    return ::sendto(sockets.datagrams.get(), "x", 1, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to) < 0
               ? errno
               : 0;
  };
  EXPECT_EQ(send_to(0xC612'0002), 0);
  EXPECT_EQ(send_to(0xC613'0002), EPERM);
}

TEST_F(Interception, AGatewayThatCannotStartSaysWhyThroughItsDoor) {
  const TempDir directory;
  must(make_directory(kRuntimeDirectory, 0755));
  Leases leases{directory.path(), "me", must(CgroupParents::find())};
  const Leases::Lease lease = must(leases.take(SandboxId::random(), kDefaultResources));
  Gateway gateway;
  must(gateway.start(must(GatewayProgram::from("not a program")), lease, network.space));
  EXPECT_TRUE(happens(gateway.process(), POLLIN));
  gateway.end();
  must(leases.release_all_but_kept());
  EXPECT_THAT(must(receive_packet(must(gateway.door()))).bytes,
              HasSubstr("run the gateway: Exec format error"));
}

}  // namespace
}  // namespace airlock::launcher
