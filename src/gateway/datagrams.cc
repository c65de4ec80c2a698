#include "gateway/datagrams.h"

#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "gateway/name_service.h"
#include "gateway/reader.h"
#include "gateway/sockets.h"
#include "model/egress/descriptors.h"
#include "model/links.h"

namespace airlock::gateway {
namespace {

using egress::Decision;

constexpr size_t kLongestDatagram = 64 * kKiB;
constexpr size_t kUdpHeaderSize = 8;
constexpr int kMostInATurn = 32;

struct alignas(cmsghdr) Ancillary {
  std::array<char, 64> bytes{};
};

}  // namespace

// Dropping it closes its socket, and ends its task.
struct Datagrams::Flow final : Revocable {
  explicit Flow(const Executor& executor) : task{executor} {}
  void revoke() override { socket.reset(); }

  Fd socket;
  Gatekeeper::Permit permit;
  Time used_at;
  TaskGroup task;
};

Datagrams::Datagrams(Context& context, Fd socket, Fd replies)
    : context_{context},
      socket_{std::move(socket)},
      replies_{std::move(replies)},
      scratch_{std::make_unique_for_overwrite<char[]>(kLongestDatagram)} {}

Datagrams::~Datagrams() = default;

Task<Result<>> Datagrams::run() {
  while (true) {
    CO_TRY(co_await wait_for_input(context_.clock, socket_));
    for (int count = 0; count < kMostInATurn && receive(); ++count) {
    }
  }
}

bool Datagrams::receive() {
  sockaddr_in from{};
  iovec part{.iov_base = scratch_.get(), .iov_len = kLongestDatagram};
  Ancillary ancillary;
  msghdr message{.msg_name = &from,
                 .msg_namelen = sizeof from,
                 .msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = ancillary.bytes.data(),
                 .msg_controllen = ancillary.bytes.size()};
  const ssize_t size = ::recvmsg(socket_.get(), &message, MSG_DONTWAIT);
  if (size < 0) return false;
  const cmsghdr* const entry = CMSG_FIRSTHDR(&message);
  if (entry == nullptr || entry->cmsg_level != SOL_IP || entry->cmsg_type != IP_ORIGDSTADDR) return true;
  sockaddr_in to{};
  std::memcpy(&to, CMSG_DATA(entry), sizeof to);

  const Ends ends{.guest = to_endpoint(from), .dialled = to_endpoint(to)};
  const std::string_view data{scratch_.get(), static_cast<size_t>(size)};
  if (ends.dialled.port != dns::kPort) {
    forward(ends, data);
  } else if (lookups_.size() < kMostLookups) {
    lookups_.spawn(answer(ends, std::string{data.substr(0, dns::kLongestDatagram)}));
  }
  return true;
}

Task<> Datagrams::answer(Ends ends, std::string query) {
  const std::string answered =
      co_await answer_query(context_, ends.dialled.address, std::move(query), dns::kLongestDatagram);
  if (!answered.empty()) reply(ends, answered);
}

// Like any datagram, it may be lost.
void Datagrams::reply(const Ends& ends, std::string_view data) {
  sockaddr_in to = to_sockaddr(*ends.guest.address.v4(), ends.guest.port);
  const Ipv4 source = *ends.dialled.address.v4();
  if (source == kWorkloadLink.host_address && ends.dialled.port == egress::kGatewayPort) {
    ::sendto(socket_.get(), data.data(), data.size(), MSG_DONTWAIT, reinterpret_cast<sockaddr*>(&to),
             sizeof to);
    return;
  }

  // It has to come from the address and the port that were dialled, and no socket is bound to those.
  std::string packet;
  const size_t no_checksum = 0;
  for (const size_t word :
       {size_t{ends.dialled.port}, size_t{ends.guest.port}, kUdpHeaderSize + data.size(), no_checksum})
    append_number(packet, word, 2);
  packet += data;
  iovec part{.iov_base = packet.data(), .iov_len = packet.size()};
  const in_pktinfo origin{.ipi_spec_dst = std::bit_cast<in_addr>(source)};
  Ancillary ancillary;
  const msghdr message{.msg_name = &to,
                       .msg_namelen = sizeof to,
                       .msg_iov = &part,
                       .msg_iovlen = 1,
                       .msg_control = ancillary.bytes.data(),
                       .msg_controllen = CMSG_SPACE(sizeof origin)};
  cmsghdr* const entry = CMSG_FIRSTHDR(&message);
  *entry = {.cmsg_len = CMSG_LEN(sizeof origin), .cmsg_level = SOL_IP, .cmsg_type = IP_PKTINFO};
  std::memcpy(CMSG_DATA(entry), &origin, sizeof origin);
  ::sendmsg(replies_.get(), &message, MSG_DONTWAIT);
}

void Datagrams::forward(const Ends& ends, std::string_view data) {
  const auto known = flows_.find(ends);
  Flow* const flow = known != flows_.end() && known->second->socket ? known->second.get() : open_flow(ends);
  if (flow == nullptr) return;
  flow->used_at = context_.clock.now();
  ::send(flow->socket.get(), data.data(), data.size(), MSG_DONTWAIT);
}

Datagrams::Flow* Datagrams::open_flow(const Ends& ends) {
  flows_.erase(ends);
  const egress::Query query{.traffic = egress::Traffic::kDatagram,
                            .route = egress::Route::kByAddress,
                            .address = ends.dialled.address,
                            .port = ends.dialled.port};
  const egress::Verdict verdict = context_.gatekeeper.judge(query);
  auto socket = verdict ? connect_udp(ends.dialled) : Fd{};
  Decision decision{.kind = Decision::Kind::kUdp,
                    .host = ends.dialled.address.text(),
                    .port = query.port,
                    .rule = verdict.rule};
  if (verdict) decision.outcome = socket ? Decision::Outcome::kAllowed : Decision::Outcome::kFailed;
  if (!socket) decision.detail = socket.error().message;
  context_.journal.record(std::move(decision));
  if (!verdict || !socket) return nullptr;

  if (flows_.size() >= kMostFlows) {
    flows_.erase(
        std::ranges::min_element(flows_, {}, [](const auto& entry) { return entry.second->used_at; }));
  }
  Flow& flow = *(flows_[ends] = std::make_shared<Flow>(context_.executor));
  flow.socket = *std::move(socket);
  flow.permit = context_.gatekeeper.permit({.query = query}, flow);
  flow.task.spawn(carry_replies(ends, flows_[ends]));
  return &flow;
}

Task<> Datagrams::carry_replies(Ends ends, std::weak_ptr<Flow> watched) {
  // A copy of its own, since the flow may go during a wait.
  const auto socket = watched.expired() ? Fd{} : duplicate(watched.lock()->socket.get());
  while (socket && co_await wait_for_input(context_.clock, *socket)) {
    const std::shared_ptr<Flow> flow = watched.lock();
    if (!flow || !flow->socket) co_return;
    for (int count = 0; count < kMostInATurn; ++count) {
      const ssize_t size = ::recv(socket->get(), scratch_.get(), kLongestDatagram, MSG_DONTWAIT);
      if (size < 0) break;
      flow->used_at = context_.clock.now();
      reply(ends, {scratch_.get(), static_cast<size_t>(size)});
    }
  }
}

}  // namespace airlock::gateway
