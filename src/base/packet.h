// Messages with descriptors, on a SOCK_SEQPACKET socket. Nothing here waits.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/fd.h"

namespace airlock {

struct Packet {
  std::string bytes;
  std::vector<Fd> fds;
};

Result<> send_packet(const Fd& socket, std::string_view bytes, std::span<const Fd> fds = {});

// kExhausted if nothing has arrived yet; kUnavailable once the peer has closed.
Result<Packet> receive_packet(const Fd& socket);

// A reply is descriptors, or an error.
Result<> send_reply(const Fd& socket, const Result<std::vector<Fd>>& reply);
Result<std::vector<Fd>> parse_reply(Packet packet, size_t expected_fds);

template <typename Message>
  requires std::is_trivially_copyable_v<Message>
std::string_view encode(const Message& message) {
  return {reinterpret_cast<const char*>(&message), sizeof message};
}

template <typename Message>
  requires std::is_trivially_copyable_v<Message>
Result<Message> decode(std::string_view bytes) {
  if (bytes.size() != sizeof(Message)) return fail(Code::kInvalid, "a message has the wrong size");
  Message message{};
  std::memcpy(&message, bytes.data(), bytes.size());
  return message;
}

}  // namespace airlock
