#include "base/packet.h"

#include <sys/socket.h>

#include <array>

namespace airlock {
namespace {

constexpr size_t kMostBytes = 1024;
constexpr size_t kMostFds = 8;
constexpr std::string_view kSuccess = "+";

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMostFds * sizeof(int))> bytes{};
};

}  // namespace

Result<> send_packet(const Fd& socket, std::string_view bytes, std::span<const Fd> fds) {
  if (fds.size() > kMostFds) return fail(Code::kInternal, "too many descriptors for one message");
  std::string body{bytes.substr(0, kMostBytes)};
  iovec part{.iov_base = body.data(), .iov_len = body.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  ControlBuffer control;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size() * sizeof(int));
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    *rights = {
        .cmsg_len = CMSG_LEN(fds.size() * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    for (size_t i = 0; i < fds.size(); ++i) {
      const int raw = fds[i].get();
      std::memcpy(CMSG_DATA(rights) + i * sizeof raw, &raw, sizeof raw);
    }
  }
  if (::sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
    return errno_error("send a message");
  return {};
}

Result<Packet> receive_packet(const Fd& socket) {
  Packet packet{.bytes = std::string(kMostBytes, '\0')};
  iovec part{.iov_base = packet.bytes.data(), .iov_len = packet.bytes.size()};
  ControlBuffer control;
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  const auto receive = [&] { return ::recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC); };
  ssize_t size = receive();
  // That the peer closed with messages unread is told once, ahead of the messages that it had sent.
  if (size < 0 && errno == ECONNRESET) size = receive();
  if (size < 0) return errno_error("receive a message");
  for (cmsghdr* entry = CMSG_FIRSTHDR(&message); entry != nullptr; entry = CMSG_NXTHDR(&message, entry)) {
    if (entry->cmsg_level != SOL_SOCKET || entry->cmsg_type != SCM_RIGHTS) continue;
    for (size_t offset = 0; CMSG_LEN(offset) < entry->cmsg_len; offset += sizeof(int)) {
      int raw = -1;
      std::memcpy(&raw, CMSG_DATA(entry) + offset, sizeof raw);
      packet.fds.emplace_back(raw);
    }
  }
  if (size == 0) return fail(Code::kUnavailable, "the peer has closed");
  packet.bytes.resize(static_cast<size_t>(size));
  return packet;
}

Result<> send_reply(const Fd& socket, const Result<std::vector<Fd>>& reply) {
  return reply ? send_packet(socket, kSuccess, *reply) : send_packet(socket, reply.error().message);
}

Result<std::vector<Fd>> parse_reply(Packet packet, size_t expected_fds) {
  if (packet.bytes != kSuccess) return fail(Code::kUnavailable, "{}", packet.bytes);
  // The kernel drops descriptors that the receiver has no room for.
  if (packet.fds.size() != expected_fds) return fail(Code::kExhausted, "the server has too many open files");
  return std::move(packet.fds);
}

}  // namespace airlock
